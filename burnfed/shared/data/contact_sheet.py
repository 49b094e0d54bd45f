"""A page of every photo with its outlines drawn on it, to check labels by eye. It stays on this machine."""

import html
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

from burnfed.shared.data.sample import Sample
from burnfed.shared.files import new_folder
from burnfed.shared.progress import progress

PAGE = "index.html"

_SIDE_PX = 320
# A hidden folder is never taken for data, even when the sheet is written among the photos.
_TILES = ".tiles"
# None of these is a colour of skin or of a wound.
_COLOURS = {
    "hand": "#3d6bff",
    "palm": "#00e0ff",
    "burn": "#00e000",
    "first": "#ffff00",
    "second": "#00ffb0",
    "superficial-partial": "#b0ff00",
    "deep-partial": "#ff00ff",
    "third": "#8000ff",
}
_HEAD = """<!doctype html><meta charset="utf-8"><title>Contact sheet</title>
<style>
body {font: 14px sans-serif}
figure {display: inline-block; vertical-align: top; margin: 6px; width: 320px; overflow-wrap: anywhere}
span {border-left: 1em solid; padding: 0 1em 0 .3em; white-space: nowrap}
</style>
<p>These are patients' photos. Keep this folder as private as the data.</p>"""


def write_contact_sheet(samples: Sequence[Sample], out: Path) -> Path:
    """Write the new folder `out`, and return its page."""
    legend = " ".join(
        f'<span style="border-color:{colour}">{name}</span>' for name, colour in _COLOURS.items()
    )
    with new_folder(out) as draft, progress("Drawing overlays", len(samples)) as advance:
        (draft / _TILES).mkdir()
        lines = [_HEAD, f"<p>{legend}</p>"]
        for number, sample in enumerate(samples, 1):
            tile = f"{_TILES}/{number}.jpg"
            overlay(sample).save(draft / tile, quality=85)
            picture = f'<img src="{tile}" loading="lazy" alt="" title="{html.escape(str(sample.path))}">'
            lines.append(f"<figure>{picture}<figcaption>{_caption(sample)}</figcaption></figure>")
            advance()
        (draft / PAGE).write_text("\n".join(lines), "utf-8", "replace")
    return out / PAGE


def overlay(sample: Sample) -> Image.Image:
    photo = Image.fromarray(sample.reduced(_SIDE_PX))
    photo.thumbnail((_SIDE_PX, _SIDE_PX))
    for task in ("hand", "palm", "burn"):
        if task in sample.masks:
            _draw_edge(photo, sample.masks[task], _COLOURS[task])
    for region in sample.regions:
        _draw_edge(photo, region.mask, _COLOURS[region.depth])
    return photo


def _draw_edge(photo: Image.Image, mask: np.ndarray, colour: str) -> None:
    # Any coverage counts, so that a small outline does not vanish.
    small = (
        Image.fromarray(mask)
        .convert("L")
        .resize(photo.size, Image.Resampling.BOX)
        .point(lambda v: 255 * (v > 0))
    )
    edge = np.asarray(small.filter(ImageFilter.MaxFilter(3))) > np.asarray(
        small.filter(ImageFilter.MinFilter(3))
    )
    photo.paste(colour, mask=Image.fromarray(edge))
    photo.paste(colour, mask=small.point(lambda v: v // 8))


def _caption(sample: Sample) -> str:
    facts = (
        sample.depth,
        sample.role == "hand" and "reference hand",
        not sample.masks and "no outline",
        sample.patient and f"patient {sample.patient}",
        sample.part,
        sample.model_made and "confirmed draft",
    )
    return (
        f"<b>{html.escape(sample.name)}</b><br>{html.escape(', '.join(str(fact) for fact in facts if fact))}"
    )
