"""Pretrained weights, from the model hub or from a folder. Weights that fail to load are an error."""

import os
from pathlib import Path

from burnfed.shared.errors import BurnfedError, InputError

WEIGHTS_FILE = "model.safetensors"
FOLDER_VARIABLE = "BURNFED_WEIGHTS"


def pretrained_file(timm_name: str) -> Path:
    """With BURNFED_WEIGHTS set, the hub is never contacted."""
    if folder := os.environ.get(FOLDER_VARIABLE):
        path = Path(folder, timm_name, WEIGHTS_FILE)
        if not path.is_file():
            raise InputError(f"{path} is missing. Copy {_page(timm_name)} there.")
        return path

    import huggingface_hub

    repository = f"timm/{timm_name}"
    if isinstance(cached := huggingface_hub.try_to_load_from_cache(repository, WEIGHTS_FILE), str):
        return Path(cached)
    try:
        return Path(huggingface_hub.hf_hub_download(repository, WEIGHTS_FILE))
    except Exception as error:
        raise BurnfedError(
            f"Cannot download {_page(timm_name)} ({type(error).__name__}). Without internet, save it as "
            f"FOLDER/{timm_name}/{WEIGHTS_FILE} and set {FOLDER_VARIABLE}=FOLDER."
        ) from error


def local_file(name: str, advice: str) -> Path:
    """Weights that the hub does not hold. No other host is ever contacted, so the user brings them."""
    folder = os.environ.get(FOLDER_VARIABLE)
    if not folder or not Path(folder, name, WEIGHTS_FILE).is_file():
        raise InputError(
            f"The model hub does not hold {name}. Save it as {Path(folder or 'FOLDER', name, WEIGHTS_FILE)} "
            f"with {FOLDER_VARIABLE}={folder or 'FOLDER'}. {advice}"
        )
    return Path(folder, name, WEIGHTS_FILE)


def _page(timm_name: str) -> str:
    return f"{WEIGHTS_FILE} from huggingface.co/timm/{timm_name}"
