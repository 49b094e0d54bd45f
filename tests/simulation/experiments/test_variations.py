import pytest

from burnfed.shared.study.files import load_study, vary
from burnfed.simulation.experiments.design import load_design, named_designs
from burnfed.simulation.experiments.variations import Variation, at_levels, combinations
from burnfed.simulation.setup import Setup


def named(name, recipe=None):
    design = load_design(named_designs()[name])
    changes = dict(design.study)
    own = changes.pop("recipe", None)
    return Variation(vary(load_study(recipe or own), changes), Setup()), design


@pytest.mark.parametrize("name", named_designs())
def test_a_named_experiments_variations_are_valid_and_differ(name):
    base, design = named(name)
    made = [repr(at_levels(base, design, levels)) for levels in combinations(design)]
    assert len(set(made)) == len(made) or (design.search and len(set(made)) > len(design.factors))


def test_a_stage_of_a_search_builds_on_the_earlier_ones():
    base, design = named("hyperparameter-search")
    levels = {"convolutions": "2", "filters": "16", "last filters": "64"}
    assert at_levels(base, design, levels).study.depth.options["filters"] == [16, 64]


@pytest.mark.parametrize(("recipe", "deep"), [("fast", "encoder"), ("multi-feature-selection", "network")])
def test_an_ablation_drops_from_the_recipes_own_features(recipe, deep):
    base, design = named("feature-ablation", recipe)
    assert at_levels(base, design, {"features": "texture and deep"}).study.forest.features == ("gabor", deep)
