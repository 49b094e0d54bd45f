import csv
import json
import shutil

import pytest
from typer.testing import CliRunner

import burnfed
from burnfed.cli.main import app
from burnfed.shared.data.table import format_table
from burnfed.shared.errors import InputError
from tests.shared.data.drawing import make_folder


def split_rows(run, part):
    with (run / "split.csv").open(encoding="utf-8-sig") as file:
        return [row for row in csv.DictReader(file) if row["part"] == part and "burn1" in row["image"]]


def copied(rows, folder):
    """The rows' photos under other names and ids."""
    (folder / "images").mkdir(parents=True)
    for n, row in enumerate(rows):
        shutil.copy(row["image"], folder / "images" / f"{n}.jpg")
    (folder / "labels.csv").write_text(
        "image,depth\n" + "".join(f"{n}.jpg,third\n" for n in range(len(rows)))
    )
    return folder


def test_evaluating_on_a_runs_own_data_gives_its_test_scores(finished_run, phantoms, tmp_path):
    metrics = burnfed.evaluate(finished_run, phantoms, out=tmp_path / "out")
    of_run = json.loads((finished_run / "metrics.json").read_text())
    for key in ("burn", "hand", "palm", "depth", "forest", "tbsa", "tbsa_palm", "intervals", "subgroups"):
        assert metrics[key] == of_run[key]
    assert metrics == json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert (metrics["scored_on"], metrics["phantoms"], "traffic" in metrics) == ("test", True, False)
    assert metrics["left_out_photos"] == len(list((phantoms / "images").iterdir())) - metrics["photos"] > 0
    assert f"Left out {metrics['left_out_photos']} photos" in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.parametrize("given", [lambda run: run / "model", burnfed.load_model])
def test_renamed_training_photos_are_left_out(finished_run, tmp_path, given):
    run = shutil.copytree(finished_run, tmp_path / "run")
    rows = [*split_rows(run, "train")[:2], split_rows(run, "test")[0]]
    rows[1]["part"] = "validation"
    (run / "split.csv").write_bytes(format_table(list(rows[0]), rows))
    metrics = burnfed.evaluate(given(run), [copied(rows, tmp_path / "data")], out=tmp_path / "out")
    assert (metrics["scored_on"], metrics["left_out_photos"], metrics["depth"]["photos"]) == ("test", 2, 1)
    assert metrics["missing_subgroups"] == ["geometry"]


def test_a_new_photo_of_a_training_patient_is_left_out(finished_run, tmp_path):
    patient = split_rows(finished_run, "train")[0]["group"].upper()
    data = make_folder(tmp_path / "data", "ab", f"image,depth,patient\na,first,{patient}\nb,first,new\n")
    metrics = burnfed.evaluate(finished_run, data, out=tmp_path / "out")
    assert (metrics["left_out_photos"], metrics["depth"]["photos"]) == (1, 1)


def test_training_photos_alone_are_scored_as_training_data(finished_run, tmp_path):
    data = copied(split_rows(finished_run, "train")[:2], tmp_path / "data")
    metrics = burnfed.evaluate(finished_run, data, out=tmp_path / "out")
    assert (metrics["scored_on"], metrics["depth"]["photos"]) == ("training", 2)
    report = (tmp_path / "out" / "report.html").read_text()
    assert "Training data: these patients" in report
    assert "2 training photos" in report
    assert "2 test photos" not in report


def test_a_model_without_its_run_does_not_vouch_for_the_photos(finished_run, tmp_path):
    model = shutil.copytree(finished_run / "model", tmp_path / "model")
    data = make_folder(tmp_path / "data", "a", masks="a")
    assert burnfed.evaluate(model, data, out=tmp_path / "out")["scored_on"] == "unchecked"

    (tmp_path / "split.csv").write_text("image,part\na.png,train\n")
    with pytest.raises(InputError, match=r"split\.csv lacks"):
        burnfed.evaluate(model, data, out=tmp_path / "other")


def test_data_without_labels_is_refused_and_nothing_is_written(finished_run, tmp_path):
    with pytest.raises(InputError, match=r"data has a label for any of the model's tasks \(burn, "):
        burnfed.evaluate(finished_run, make_folder(tmp_path / "data"), out=tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_an_earlier_result_is_never_overwritten(finished_run, phantoms, tmp_path):
    (tmp_path / "metrics.json").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        burnfed.evaluate(finished_run, phantoms, out=tmp_path)
    assert (tmp_path / "metrics.json").read_text() == "mine"


@pytest.mark.parametrize("linked_in", ["the run", "the new data"])
def test_a_training_patient_is_known_in_a_group_that_bears_anothers_name(finished_run, tmp_path, linked_in):
    shutil.copytree(finished_run / "model", tmp_path / "run" / "model")
    group, case = ("p3", "") if linked_in == "the run" else ("p7", "c1")
    (tmp_path / "run" / "split.csv").write_text(
        f"image,group,patient,part,sha256\nx.png,{group},P7,train,0\n"
    )
    table = f"image,depth,patient,case\na,first,p7,{case}\nb,first,p1,{case}\nc,first,p9,\n"
    metrics = burnfed.evaluate(
        tmp_path / "run", make_folder(tmp_path / "data", "abc", table), out=tmp_path / "out"
    )
    assert metrics["left_out_photos"] == (2 if case else 1)


def test_the_command_skips_bad_files_and_scores_subgroups_when_asked(finished_run, tmp_path):
    data = make_folder(tmp_path / "data", "abc", "image,depth,sex\na,first,f\nb,first,m\nc,first,m\n")
    next(data.rglob("c.*")).write_bytes(b"damaged")
    words = [finished_run, data, "--out", tmp_path / "out", "--skip-bad", "--subgroup", "Sex"]
    assert "Skipped 1 file" in CliRunner().invoke(app, ["evaluate", *map(str, words)]).stdout
    metrics = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert {value: own["photos"] for value, own in metrics["subgroups"]["Sex"].items()} == {"f": 1, "m": 1}
