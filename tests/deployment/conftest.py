import shutil

import pytest

from tests.deployment.stand_ins import IMPATIENT, StandIns


@pytest.fixture(scope="package")
def _running(tmp_path_factory):
    with StandIns(tmp_path_factory.mktemp("stand-ins")) as cluster:
        cluster.start(IMPATIENT)
        yield cluster


@pytest.fixture
def network(_running):
    """A running coordinator with no members."""
    yield _running
    _running.dismiss_all()
    shutil.rmtree(_running.folder / "homes", ignore_errors=True)


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    for name in ("HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.lower(), raising=False)
