import pytest

import burnfed
from burnfed.shared.errors import InputError
from burnfed.shared.study.files import load_study, recipe_names, vary


@pytest.mark.parametrize("name", recipe_names())
def test_every_recipe_is_a_study_that_starts_from_pretrained_weights_where_it_has_any(name):
    study = load_study(name)
    assert study.name == name
    assert all(study.training(task).options.get("pretrained", True) for task in study.network_tasks)


@pytest.mark.parametrize("name", [name for name in recipe_names() if name.endswith(":small")])
def test_each_small_preset_trains_all_its_tasks(name, phantoms, tmp_path):
    study = load_study(name)
    once = "".join(f"{task} = {{ rounds = 1, local_epochs = 1 }}\n" for task in study.network_tasks)
    forest = "forest = { ranking_trees = 20, trees = 10, min_split_photos = 10 }"
    (tmp_path / "study.toml").write_text(f'recipe = "{name}"\n{once}{forest}')
    metrics = burnfed.simulate(phantoms, study=tmp_path / "study.toml", sites=3, out=tmp_path / "run")
    assert all(metrics[task]["photos"] for task in study.tasks)
    if "forest" in study.tasks:
        assert len(burnfed.load_model(tmp_path / "run").bundle.feature_names) == 900 + 40 + 300


def test_the_forest_has_the_papers_settings_for_three_and_for_two_classes():
    def settings(name):
        study = load_study(name)
        return study.depth.options["epsilon"], study.forest.ranking_trees, study.forest.kept_features

    assert settings("multi-feature-selection") == (1e-3, 600, 500)
    assert settings("multi-feature-selection:grafting") == (1e-4, 50, 700)


def test_a_study_mixes_models_of_different_recipes(tmp_path):
    (tmp_path / "study.toml").write_text(
        'burn.recipe = "tbsa-segmentation:mask-rcnn-resnet50"\n'
        'depth = { recipe = "compact-cnn", options.channels = "rgb" }'
    )
    study = load_study(file=tmp_path / "study.toml")
    assert [study.burn.model, study.hand.model, study.depth.model] == ["mask-rcnn", "decoder", "compact-cnn"]
    assert (study.burn.options["backbone"], study.depth.options["channels"]) == ("resnet50", "rgb")


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        ("unet", {"size": 350}, "multiple of 32"),
        ("unet", {"size": 4096}, "2048"),
        ("unet", {"backbone": "hf-hub:someone/else"}, "resnet18"),
        ("unet", {"design": "deeplabv3+", "backbone": "vgg16"}, "VGG"),
        ("mask-rcnn", {"coco": True, "backbone": "resnet101"}, "resnet50"),
    ],
)
def test_options_that_cannot_work_are_refused_at_the_start(model, options, cause):
    with pytest.raises(InputError, match=cause):
        vary(load_study(), {"burn": {"model": model, "options": options}})
