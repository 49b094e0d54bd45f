"""One study from start to finish under each engine, with a warm feature cache. Linux only.

    PYTHONPATH=. python benchmarks/engines.py DATA [--study FILE] [--sites 4 100]

"flwr run" is Flower's own Ray simulation, with one core for each site.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import burnfed
from tests.simulation.offline import run_offline

APP = Path(__file__).resolve().parents[1] / "flower-app"
SIMULATE = 'burnfed simulate "$1" --study "$2" --sites "$3" --out "$4"'
SCRIPTS = {
    "local": SIMULATE,
    "ray": f"{SIMULATE} --engine ray",
    "flwr run": 'flwr run "$5" --stream --federation-config "num-supernodes=$3 client-resources-num-cpus=1" '
    "--run-config \"data='$1' study='$2' out='$4'\"",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--study", type=Path, help="by default, the depth task of `fast`")
    parser.add_argument("--sites", type=int, nargs="+", default=[4, 100])
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, data = Path(name), given.data.resolve()
        (folder / "depth.toml").write_text('tasks = ["depth"]')
        study = (given.study or folder / "depth.toml").resolve()
        burnfed.simulate(data, study=study, rounds=1, out=folder / "warming")
        print("sites  engine    seconds  model")
        for sites in given.sites:
            for engine, script in SCRIPTS.items():
                out, started = folder / f"{engine}-{sites}", time.monotonic()
                run_offline(script, data, study, str(sites), out, APP)
                seconds = time.monotonic() - started
                model = json.loads((out / "metrics.json").read_text())["model"]["sha256"][:12]
                print(f"{sites:>5}  {engine:<9} {seconds:>7.1f}  {model}", flush=True)


if __name__ == "__main__":
    main()
