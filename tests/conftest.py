import os
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("BURNFED_TEST_DATA")
    if not folder:
        pytest.skip("BURNFED_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session", autouse=True)
def cache_folder(tmp_path_factory):
    """One cache for all of a run's workers, and never the user's own."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BURNFED_CACHE", str(folder))
        yield folder


def _made_once(folder, make):
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            make(folder)
    return folder


@pytest.fixture(scope="session")
def phantoms(cache_folder):
    """48 rendered cases. Read only."""
    from burnfed.simulation.phantoms.folder import write_phantoms

    return _made_once(cache_folder.with_name("phantoms"), lambda folder: write_phantoms(folder, 48))


@pytest.fixture(scope="session")
def quick_study():
    """The `fast` recipe, made small enough to train on `phantoms` in seconds."""
    return Path(__file__).with_name("quick-study.toml")


@pytest.fixture(scope="session")
def finished_run(phantoms, quick_study):
    """A run of `quick_study` on `phantoms`, with 3 sites. Read only."""
    import burnfed

    def run(folder):
        burnfed.simulate(phantoms, study=quick_study, sites=3, out=folder)

    return _made_once(phantoms.with_name("run"), run)
