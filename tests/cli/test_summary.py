from pathlib import Path

from burnfed.cli.summary import print_scores
from tests.shared.scoring.made_up import case, scored


def printed(capsys, **metrics):
    print_scores({"scored_on": "test", "phantoms": False, **metrics}, Path("run"))
    return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]


def test_a_score_comes_with_its_interval_and_its_photos(capsys):
    lines = printed(capsys, **scored(case("a", 100, 60)), intervals={"burn": {"dice": [0.7, 0.8]}})
    assert lines[0] == "Burn outline Dice 0.750 (95%: 0.700 to 0.800) on 1 photo"
    assert lines[-1] == f"Report: {Path('run/report.html')}"


def test_cases_that_got_no_figure_are_not_hidden(capsys):
    lines = printed(capsys, **scored(case("a", 100, 60, hand=0)))
    assert "%TBSA, rule of hand Mean absolute error not available on 0 cases; 1 more got no figure" in lines


def test_training_data_and_phantoms_are_named(capsys):
    text = " ".join(printed(capsys, **scored(case("a", 100, 60)), scored_on="training", phantoms=True))
    assert "not test scores" in text
    assert "from phantoms" in text


def test_a_forest_that_was_not_scored_prints_no_score(capsys):
    lines = printed(capsys, scored_on=None, forest={"selected": ["colour_lab_a_60"]})
    assert lines[:-1] == ["No labelled test photo was scored, so there are no test scores."]


def test_a_comparison_gives_pooled_and_the_range_of_sites_alone(capsys):
    ours, worse = scored(case("a", 100, 100)), scored(case("a", 100, 60))
    lines = printed(capsys, **ours, comparison={"pooled": ours, "a": ours, "b": worse, "c": None})
    assert "Burn outline pooled 1.000, a site alone 0.750 to 1.000" in lines
