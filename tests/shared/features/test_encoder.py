import numpy as np
import pytest
import timm
import torch

import burnfed
from burnfed.shared import hardware
from burnfed.shared.features import encoder, kernels
from burnfed.shared.features.photo import Photo


@pytest.fixture(scope="module", params=[224, 392])
def square(phantoms, request):
    return Photo(burnfed.read_dataset(phantoms)[0], request.param).square


@pytest.fixture(scope="module")
def timms(square):
    plain = timm.create_model(encoder.TIMM_NAME, pretrained=True, img_size=len(square)).eval()
    image = encoder.normalise(torch.tensor(square).permute(2, 0, 1)[None])
    with torch.inference_mode():
        last, blocks = plain.forward_intermediates(image, list(encoder.BLOCKS), norm=True, output_fmt="NLC")
    return {
        "tokens": torch.cat(blocks, 2)[0].numpy(),
        "embedding": torch.cat([last[0, 0], last[0, 1:].mean(0)]).numpy(),
    }


@pytest.mark.parametrize(
    ("int8", "dtype", "error"),
    [
        (False, torch.float32, 0.001),
        (False, torch.bfloat16, 0.03),
        (True, torch.float32, 0.045),
        (True, torch.bfloat16, 0.045),
    ],
)
def test_features_in_each_precision_agree_with_timms_own(square, timms, monkeypatch, int8, dtype, error):
    if (int8 and not kernels.has_int8()) or dtype not in (torch.float32, hardware.fast_dtype()):
        pytest.skip("this processor lacks that precision")
    monkeypatch.setattr(kernels, "has_int8", lambda: int8)
    monkeypatch.setattr(hardware, "fast_dtype", lambda: dtype)
    monkeypatch.setattr(encoder, "_network", encoder._network.__wrapped__)
    found = encoder.encode(square)
    # The class token is a single token, and varies more than all of them together.
    for name, bound in {"tokens": error, "embedding": 2 * error}.items():
        expected = timms[name]
        assert np.linalg.norm(found[name].reshape(expected.shape) - expected) < bound * np.linalg.norm(
            expected
        )


@pytest.mark.parametrize("level", [0, 255])
def test_a_blank_photo_gives_finite_features(level):
    assert np.isfinite(encoder.encode(np.full((56, 56, 3), level, np.uint8))["tokens"]).all()
