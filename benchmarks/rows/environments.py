"""The peers' virtual environments, and the network namespace that keeps them from calling out."""

import os
import socket
import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import version
from pathlib import Path

BENCHMARKS = Path(__file__).resolve().parents[1]
BUILD = BENCHMARKS.parent / "build" / "benchmarks"
CORES = len(os.sched_getaffinity(0))

REQUIREMENTS = {
    "flower": ["flwr[simulation]==1.42.0", f"ray=={version('ray')}"],
    "nvflare": ["nvflare==2.9.0"],
}

_NO_TELEMETRY = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "HF_HUB_OFFLINE": "1",
}


def install(peer):
    """What the peer does not bring, such as torch, it finds in our environment: the very same files."""
    folder = BUILD / "peers" / peer
    link = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}), "shared-with-burnfed.pth")
    if not link.exists():
        print(f"Installing {peer} in {folder}", file=sys.stderr)
        venv.create(folder, clear=True, symlinks=True)
        pip = [sys.executable, "-m", "pip", "--python", folder / "bin" / "python", "install", "--quiet"]
        subprocess.run([*pip, *REQUIREMENTS[peer], f"numpy=={version('numpy')}"], check=True)
        link.write_text(sysconfig.get_path("purelib"))


def environment_of(peer, scratch, threads=1):
    """The only way to a peer's programs."""
    assert is_isolated(), "peers run only where loopback is the whole network"
    return {
        **os.environ,
        **_NO_TELEMETRY,
        "PATH": f"{BUILD / 'peers' / peer / 'bin'}:{os.environ['PATH']}",
        "PYTHONPATH": str(BENCHMARKS),
        "OMP_NUM_THREADS": str(threads),
        "FLWR_HOME": str(scratch / "flwr"),
        "RAY_TMPDIR": str(scratch),
    }


def is_isolated():
    return [name for _, name in socket.if_nameindex()] == ["lo"] and "BURNFED_BENCHMARK" in os.environ


def restart_isolated():
    """Become this same command in a new network namespace, with loopback alone."""
    if "BURNFED_BENCHMARK" in os.environ:
        sys.exit("The new network namespace has more than loopback, so no benchmark was run.")
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    command = [*unshare, "sh", "-ec", 'ip link set lo up; exec "$@"', "sh", sys.executable, *sys.argv]
    changes = {
        "BURNFED_BENCHMARK": "1",
        "PYTHONPATH": f"{BENCHMARKS}:{BENCHMARKS.parent}",
        "OMP_NUM_THREADS": str(CORES),
    }
    direct = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    os.execvpe("unshare", command, direct | changes)
