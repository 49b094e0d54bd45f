import base64
import html
import json
import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from burnfed.server.evaluation import evaluate_samples
from burnfed.server.history import Curve, History, RoundLog
from burnfed.server.results import Results, write_results
from burnfed.server.survey import Amount, Totals
from burnfed.shared.bundle.model import Model, load_model
from burnfed.shared.data.folder import read_dataset
from burnfed.shared.features.cache import Cache
from burnfed.shared.scoring.scores import scores_of
from burnfed.shared.study.files import load_study

MARKUP = "<b>$\\x^$ & 火\x01"


@pytest.fixture(scope="module")
def bundle(finished_run):
    return load_model(finished_run).bundle


@pytest.fixture(scope="module")
def samples(phantoms):
    everyone = read_dataset(phantoms)
    cases = sorted({sample.case for sample in everyone})[:6]
    return [sample for sample in everyone if sample.case in cases]


def evaluated(bundle, samples, subgroups=()):
    return evaluate_samples(Model(bundle), samples, Cache(), 0, subgroups)


def written(folder, results):
    """The metrics, the report's words, and its figures by name."""
    metrics = write_results(folder, results)
    page = (folder / "report.html").read_text(encoding="utf-8")
    found = re.findall(r'download="(.+?)\.svg" href="data:image/svg\+xml;base64,(.+?)"', page)
    figures = {name: ElementTree.fromstring(base64.b64decode(svg)) for name, svg in found}
    words = re.sub(r'"data:.*?"', "", page)
    assert len(figures) == len(found)
    assert not re.search(r"\b(nan|None|inf)\b", words)
    assert metrics == json.loads((folder / "metrics.json").read_text())
    return metrics, words, figures


def history(loss=0.5, left_out=None, noised=False):
    entry = {"trained_by": (), "validated_by": (), "validation_photos": 0 if loss is None else 7}
    entry |= dict.fromkeys(("training_loss", "validation_loss", "validation_score"), loss)
    rounds = [RoundLog(round=n, left_out=left_out if left_out and n != 3 else {}, **entry) for n in range(5)]
    amount = Amount(**{unit: {"train": 4321, "validation": 7, "test": 6} for unit in ("patients", "photos")})
    totals = Totals(tasks={"burn": amount}, classes={}, sites={}, skipped={}, phantoms=False, noised=noised)
    return History(totals=totals, curves={"burn": Curve(rounds=rounds, best_round=2)})


def test_a_run_has_the_designed_keys_and_every_figure(finished_run, bundle):
    metrics = json.loads((finished_run / "metrics.json").read_text())
    assert metrics["burn"].keys() >= {"dice", "dice_mean", "iou", "precision", "recall", "photos"}
    assert metrics["depth"].keys() >= {"accuracy", "balanced_accuracy", "f1", "auc", "confusion", "photos"}
    assert metrics["tbsa"].keys() >= {"mae", "bias", "median_relative_error", "cases"}
    assert metrics["forest"]["selected"][0] == bundle.feature_names[bundle.forest.importance.argmax()]
    assert metrics["traffic"]["bytes_up"] > 0
    assert sum(held["parts"]["test"] for held in metrics["sites"].values()) == metrics["photos"]
    names = set(re.findall(r'download="(.+?)\.svg"', (finished_run / "report.html").read_text("utf-8")))
    assert names >= {"burn-worst", "depth-confusion", "forest-roc", "selected-features", "tbsa-bland-altman"}
    assert names >= {"burn-by-subgroup", "depth-learning-curve", "validation-scores", "sites"}


def test_the_docs_name_every_key_of_a_run(finished_run):
    docs = (Path(__file__).parents[2] / "docs" / "evaluation.md").read_text("utf-8")
    metrics = json.loads((finished_run / "metrics.json").read_text())
    keys = {*metrics, *metrics["burn"], *metrics["forest"], *metrics["tbsa"], *metrics["traffic"]}
    assert {key for key in keys if f"`{key}`" not in docs} == set()


@pytest.mark.parametrize(
    ("tasks", "pictured"),
    [
        (["burn"], {"burn"}),
        (["hand"], {"hand"}),
        (["depth"], {"depth"}),
        (["forest"], {"forest", "selected"}),
        (["burn", "palm"], {"burn", "palm", "tbsa_palm"}),
    ],
)
def test_a_model_with_some_tasks_reports_just_those(bundle, samples, tmp_path, tasks, pictured):
    model = bundle.only(*tasks)
    metrics, _, figures = written(tmp_path, Results(model, evaluated(model, samples, ["geometry"])))
    assert {name.split("-")[0] for name in figures} == pictured
    assert metrics.keys() & {*bundle.card.trained_on, "tbsa", "tbsa_palm"} == pictured - {"selected"}


def test_an_overlay_draws_the_label_and_the_models_outline(bundle, samples, tmp_path):
    model = bundle.only("burn")
    evaluation = evaluated(model, samples)
    _, words, figures = written(tmp_path, Results(model, evaluation))
    burns = [photo for photo in evaluation.outcomes if photo.outlines["burn"].true]
    worst = min(burns, key=lambda photo: photo.outlines["burn"].dice)
    assert re.search(f"The worst burn outline .*{worst.sample.name}", words)
    paths = {path.get("d") for path in figures["burn-best"].iterfind(".//{*}path")}
    assert len(paths) == 2
    assert all(re.fullmatch(r"(M[\d., ]+Z)+", path) for path in paths)


def test_no_test_photos_still_give_a_report(bundle, tmp_path):
    trained = history().model_copy(update={"skipped": {"palm": "every training mask is empty"}})
    metrics, words, figures = written(tmp_path, Results(bundle, evaluated(bundle, []), history=trained))
    assert (metrics["scored_on"], "burn" in metrics) == (None, False)
    assert metrics["validation"] == {"burn": {"best_round": 2, "dice": 0.5, "loss": 0.5, "photos": 7}}
    assert "there are no test scores" in words
    assert "Not trained: palm (every training mask is empty)" in words
    assert figures.keys() == {"selected-features", "burn-learning-curve", "validation-scores"}


def test_sums_from_sites_come_first_and_show_no_photo(bundle, samples, tmp_path):
    at_sites, own = evaluated(bundle, samples[3:]), evaluated(bundle, samples[:3])
    trained = history(left_out={"north": "too slow"})
    metrics, words, figures = written(tmp_path, Results(bundle, own, at_sites.counts, history=trained))
    assert (metrics["scored_on"], metrics["central"]["scored_on"]) == ("sites", "test")
    assert metrics["burn"] == scores_of(at_sites.counts, Model(bundle).class_names)["burn"]
    assert metrics["central"]["burn"] == scores_of(own.counts, Model(bundle).class_names)["burn"]
    assert not any(sample.name in words + json.dumps(metrics) for sample in samples[3:])
    pictures = [name for name, svg in figures.items() if svg.find(".//{*}image") is not None]
    assert pictures
    assert all(name.startswith("central-") for name in pictures)
    assert {"depth-confusion", "central-depth-confusion"} <= figures.keys()
    assert "4,321" in words
    assert "<td>0–2, 4</td><td>too slow</td>" in words


def test_a_private_study_says_what_it_spent_and_draws_no_empty_curve(bundle, tmp_path):
    model = bundle.only("burn")
    origin = model.card.trained_on["burn"].model_copy(update={"epsilon": 8.0, "delta": 1e-5})
    model = model.model_copy(update={"card": model.card.model_copy(update={"trained_on": {"burn": origin}})})
    metrics, words, figures = written(tmp_path, Results(model, history=history(None, noised=True)))
    assert metrics["privacy"] == {"burn": {"epsilon": 8, "delta": 1e-5}}
    assert "epsilon 8 and delta 1e-05" in words
    assert figures == {}


def test_comparisons_include_a_site_that_could_train_nothing(bundle, samples, quick_study, tmp_path):
    model = bundle.only("burn")
    ours, alone = evaluated(model, samples), evaluated(bundle.only("depth"), samples)
    scores = scores_of(ours.counts, Model(bundle).class_names)
    results = Results(
        model,
        ours,
        study=load_study(file=quick_study),
        history=history().model_copy(update={"at_home": scores, "personalised": scores}),
        sites={"north": samples[:3], "south": samples[3:]},
        comparison={"pooled": ours, "north": alone},
    )
    metrics, words, figures = written(tmp_path, results)
    assert metrics["comparison"]["pooled"]["burn"] == metrics["personalised"]["burn"] == metrics["burn"]
    assert metrics["comparison"]["south"] is None
    assert list(figures["burn-comparison"].itertext()).count("not available") == 2
    assert "Each site's own" in html.unescape(words)


def test_users_text_stays_text(bundle, samples, quick_study, tmp_path):
    model = bundle.only("burn")
    odd = [replace(s, name=MARKUP, columns={"<i>": MARKUP + s.case[-1]}) for s in samples]
    results = Results(
        model,
        evaluated(model, odd, ["<i>", "<u>"]),
        study=load_study(file=quick_study).model_copy(update={"name": MARKUP, "ethics": MARKUP}),
        history=history(left_out={MARKUP: MARKUP}),
        sites={MARKUP: odd},
        skipped_files=[(MARKUP, "damaged")],
    )
    metrics, words, figures = written(tmp_path, results)
    assert not re.search(r"<b>\$|<i>|<u>", words)
    assert "subgroup column '<u>'" in html.unescape(words)
    assert metrics["skipped_files"] == [{"file": MARKUP, "cause": "damaged"}]
    for name in ("sites", "burn-by-subgroup"):
        assert MARKUP[:-1] in "".join(figures[name].itertext())


def test_a_long_table_scrolls_by_itself_with_its_sites_in_order(bundle, tmp_path):
    absent = {f"site-{number}": "too slow" for number in range(40, 0, -1)}
    _, words, _ = written(tmp_path, Results(bundle.only("burn"), history=history(left_out=absent)))
    assert re.findall(r">site-(\d+)</th>", words) == [str(number) for number in range(1, 41)]
    assert words.count('class="scroll long"') == 1
    assert "all 40 rows" in words
