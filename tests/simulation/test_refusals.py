import logging
import shlex
import socket
import sys

import pytest

from burnfed.cli.main import main
from tests.simulation.runs import burn_rows, data_folder

SIMULATE = {
    "missing": "missing",
    "empty": "empty",
    "unlabelled": "can train none",
    "BURNS --sites 0": "sites",
    "BURNS --sites 49": "49 sites need",
    "BURNS --sites 5000": "sites",
    "BURNS --rounds 0": "rounds",
    "BURNS --split halves": "halves",
    "BURNS --split dirichlet:-1": "above 0",
    "BURNS --split by:ward": "names no column",
    "BURNS --recipe slow": "no recipe 'slow'",
    "BURNS --recipe fast --study depth.toml": "not both",
    "BURNS --engine spark": "'local' or 'ray'",
    "BURNS --engine local --gpus-per-site 0.5": "engine",
    "BURNS --ray-address nonsense": "HOST:PORT",
    "BURNS --ray-address CLOSED": "Ray",
    "BURNS --test BURNS": "one or the other",
    "BURNS --test unlabelled": "shares a patient",
    "BURNS --study missing.toml": "missing.toml",
    "BURNS --study empty": "empty",
    "BURNS --study broken.toml": "not valid TOML",
    "BURNS --study misspelt.toml": "site: no such setting",
    "BURNS --study no-table.toml": "no-table.toml",
    "BURNS --study liars.toml": "only 4 sites",
    "BURNS --study dropouts.toml": "dropout_share",
}
EXPERIMENT = {
    "tagline BURNS": "choose from",
    "broken.toml BURNS": "not valid TOML",
    "misspelt.toml BURNS": "site: no such setting",
    "level-misspelt.toml BURNS": "With a = b",
    "study-misspelt.toml BURNS": "study-misspelt.toml",
    "level-seed.toml BURNS": "cannot set 'seed'",
    "level-split.toml BURNS": "halves",
    "level-split.toml BURNS --folds sites": "cannot set 'split'",
    "level-comparator.toml BURNS --task depth": "Add the task 'forest'",
    "headline missing": "missing",
    "headline unlabelled --folds 2": "can train none",
    "headline BURNS --task toes": "tasks",
    "headline BURNS --seeds 0": "seeds",
    "headline BURNS --folds some": "folds",
    "headline BURNS --folds 49": "49 folds",
    "headline BURNS --folds 3 --test unlabelled": "Leave out one",
    "leave-one-site-out BURNS --sites 1": "only one site",
    "classifiers BURNS --task depth": "does not train",
    "colour-channels BURNS --recipe fast": "channels",
}
FILES = {
    "broken.toml": "rounds = = 3",
    "misspelt.toml": "[simulation]\nsite = 3",
    "no-table.toml": "simulation = 3",
    "liars.toml": "simulation.faults.mislabelling_sites = 5",
    "dropouts.toml": "simulation.faults.dropout_share = 1",
    "level-misspelt.toml": "factors.a.b.depth.round = 3",
    "study-misspelt.toml": "study.depth.round = 3",
    "level-seed.toml": "factors.a.b.seed = 3",
    "level-split.toml": "factors.a.b.simulation.split = 'halves'",
    "level-comparator.toml": "factors.a.b.comparator = 'knn'",
}


@pytest.fixture(scope="module")
def desk(phantoms, tmp_path_factory):
    folder = tmp_path_factory.mktemp("desk")
    (folder / "empty").mkdir()
    data_folder(folder / "unlabelled", phantoms, [row | {"depth": ""} for row in burn_rows(phantoms)[:8]])
    for name, text in FILES.items():
        (folder / name).write_text(text)
    return folder


@pytest.fixture
def closed_port():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield "{}:{}".format(*unheard.getsockname())


@pytest.mark.parametrize(
    ("command", "cause"),
    [(f"simulate {line}", cause) for line, cause in SIMULATE.items()]
    + [(f"experiment {line}", cause) for line, cause in EXPERIMENT.items()],
)
def test_bad_input_gives_status_2_and_one_message_and_leaves_nothing(
    command, cause, desk, burns, closed_port, tmp_path, monkeypatch, capsys
):
    words = [{"BURNS": str(burns), "CLOSED": closed_port}.get(word, word) for word in shlex.split(command)]
    monkeypatch.chdir(desk)
    monkeypatch.setattr(sys, "argv", ["burnfed", *words, "--out", str(tmp_path / "runs" / "run")])
    log = logging.getLogger("burnfed")
    for name, value in {"handlers": [], "level": log.level, "propagate": log.propagate}.items():
        monkeypatch.setattr(log, name, value)
    with pytest.raises(SystemExit) as stop:
        main()
    printed = capsys.readouterr()
    assert (stop.value.code, printed.out) == (2, "")
    _, message = printed.err.split("Error: ")
    assert cause in message
    assert not list(tmp_path.iterdir())
