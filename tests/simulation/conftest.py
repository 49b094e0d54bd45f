import pytest

from tests.simulation.runs import burn_rows, data_folder, study_file


@pytest.fixture(scope="session")
def burns(phantoms, tmp_path_factory):
    """48 phantom burns, each with a depth and nothing else. Read only."""
    return data_folder(tmp_path_factory.mktemp("burns"), phantoms, burn_rows(phantoms))


@pytest.fixture(scope="session")
def depth_study(quick_study, tmp_path_factory):
    return study_file(tmp_path_factory.mktemp("study"), quick_study)


@pytest.fixture
def no_report(monkeypatch):
    """Drawing a run's figures takes longer than training these small studies."""
    monkeypatch.setattr("burnfed.server.results.render_run_report", lambda *_: "")
