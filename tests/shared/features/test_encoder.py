import numpy as np
import timm
import torch

import burnfed
from burnfed.shared.features import encoder
from burnfed.shared.features.photo import Photo


def test_features_on_any_hardware_agree_with_timms_own_in_float32(phantoms):
    square = Photo(burnfed.read_dataset(phantoms)[0], 224).square
    plain = timm.create_model(encoder.TIMM_NAME, pretrained=True, img_size=224).eval()
    with torch.inference_mode():
        expected = plain.forward_features(encoder.normalise(torch.tensor(square).permute(2, 0, 1)[None]))[
            0
        ].numpy()
    found = encoder.encode(square)
    last_block = found["tokens"][..., -encoder.WIDTH :].reshape(-1, encoder.WIDTH)
    assert np.linalg.norm(last_block - expected[1:]) < 0.06 * np.linalg.norm(expected[1:])
    assert np.corrcoef(found["embedding"][: encoder.WIDTH], expected[0])[0, 1] > 0.998
