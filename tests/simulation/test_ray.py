from importlib.util import find_spec
from pathlib import Path

import pytest

import burnfed
from tests.simulation.offline import can_go_offline, run_offline
from tests.simulation.runs import model_files, study_file

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture
def offline():
    if not find_spec("ray"):
        pytest.skip("the ray extra is not installed")
    if not can_go_offline():
        pytest.skip("cannot make a network namespace")
    return run_offline


def test_a_ray_cluster_gives_the_local_engines_model_under_secure_sums_and_outlives_the_run(
    offline, burns, quick_study, tmp_path
):
    """The cluster's GPU is only a number that Ray schedules by."""
    study = study_file(
        tmp_path, quick_study, ["depth", "forest"], simulation={"sites": 3, "secure_sums": True}
    )
    burnfed.simulate(burns, study=study, out=tmp_path / "local")
    said = offline(
        """
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 ray start --head --port 6379 --num-cpus 4 --num-gpus 1 \
            --object-store-memory 100000000 --include-dashboard false --disable-usage-stats
        burnfed simulate "$1" --study "$2" --ray-address 127.0.0.1:6379 --gpus-per-site 0.5 --out "$3"
        ray health-check --address 127.0.0.1:6379
        """,
        *(burns, study, tmp_path / "ray"),
    )
    assert "Ray runs up to 2 sites at a time" in said
    assert model_files(tmp_path / "ray") == model_files(tmp_path / "local")


def test_plain_flwr_run_gives_the_local_engines_model(offline, burns, depth_study, tmp_path):
    burnfed.simulate(burns, study=depth_study, sites=3, out=tmp_path / "local")
    said = offline(
        'flwr run "$1" --stream --run-config "$2" --federation-config "$3"',
        Path(__file__).parents[2] / "flower-app",
        f'data="{burns}" study="{depth_study}" out="{tmp_path / "flwr"}"',
        "num-supernodes=3 init-args-num-cpus=1 client-resources-num-cpus=1",
    )
    assert (tmp_path / "flwr" / "metrics.json").exists(), said
    assert model_files(tmp_path / "flwr") == model_files(tmp_path / "local")
