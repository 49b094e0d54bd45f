import json
import shutil

import numpy as np
import pytest
from PIL import Image

import burnfed
from burnfed.shared.bundle.model import Model
from burnfed.shared.bundle.storage import load_bundle, save_bundle
from burnfed.shared.data.folder import read_photo
from burnfed.shared.errors import InputError


@pytest.fixture
def folder(finished_run, tmp_path):
    return shutil.copytree(finished_run / "model", tmp_path / "model")


def test_a_model_is_json_and_safetensors_and_saves_back_the_same(folder, tmp_path):
    assert {file.suffix for file in folder.iterdir()} == {".json", ".safetensors"}
    save_bundle(load_bundle(folder), tmp_path / "again")
    for file in folder.iterdir():
        assert (tmp_path / "again" / file.name).read_bytes() == file.read_bytes()


@pytest.mark.parametrize("name", ["model.json", "burn.safetensors", "forest.safetensors"])
@pytest.mark.parametrize("damage", [lambda file: file.unlink(), lambda file: file.write_bytes(b"[1]")])
def test_a_missing_or_damaged_file_is_named(folder, name, damage):
    damage(folder / name)
    with pytest.raises(InputError, match=name):
        burnfed.load_model(folder)


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"format_version": 99}, "later burnfed"), ({"encoder_sha256": "0" * 64}, "encoder weights")],
)
def test_a_model_that_would_be_misread_here_is_refused(folder, change, cause):
    card = folder / "model.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | change))
    with pytest.raises(InputError, match=cause):
        burnfed.load_model(folder)


@pytest.mark.parametrize("size", [(350, 525), (97, 33), (1, 1)])
def test_a_mask_has_the_photos_own_size(folder, tmp_path, size):
    Image.new("RGB", size[::-1], "tan").save(tmp_path / "photo.png")
    outline = burnfed.load_model(folder).predict(read_photo(tmp_path / "photo.png")).outline("burn")
    assert (outline.shape, outline.dtype) == (size, bool)


def test_below_the_area_gate_the_answer_is_no_burn_found(folder, phantoms):
    bundle = load_bundle(folder)
    sample = max(burnfed.read_dataset(phantoms), key=lambda s: s.masks["burn"].mean() if s.depth else 0)
    assert np.isclose(Model(bundle).predict(sample).depth.sum(), 1)
    gate = bundle.card.networks["burn"].model_copy(update={"min_area_share": 0.99})
    gated = Model(bundle.with_network("burn", gate, bundle.weights["burn"], bundle.card.trained_on["burn"]))
    assert gated.predict(sample).depth is None
    assert not gated.predict(sample).outline("burn").any()
