"""A page of every photo with its outlines drawn on it, to check labels by eye. It stays on this machine."""

import html
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageChops, ImageFilter

from burnfed.shared.data.outlines import shrunk
from burnfed.shared.data.sample import Sample
from burnfed.shared.files import new_folder
from burnfed.shared.progress import progress
from burnfed.shared.threads import in_threads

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
        for number, (sample, drawn) in enumerate(zip(samples, in_threads(_overlay, samples), strict=True), 1):
            tile = f"{_TILES}/{number}.jpg"
            drawn.save(draft / tile, quality=85)
            picture = f'<img src="{tile}" loading="lazy" alt="" title="{html.escape(str(sample.path))}">'
            lines.append(f"<figure>{picture}<figcaption>{_caption(sample)}</figcaption></figure>")
            advance()
        (draft / PAGE).write_text("\n".join(lines), "utf-8", "replace")
    return out / PAGE


def _overlay(sample: Sample) -> Image.Image:
    photo = Image.fromarray(sample.reduced(_SIDE_PX))
    photo.thumbnail((_SIDE_PX, _SIDE_PX))
    for task in ("hand", "palm", "burn"):
        if task in sample.masks:
            _draw_edge(photo, sample.masks[task], _COLOURS[task])
    for region in sample.regions:
        _draw_edge(photo, region.mask, _COLOURS[region.depth])
    return photo


def _draw_edge(photo: Image.Image, mask: np.ndarray, colour: str) -> None:
    small = Image.fromarray(shrunk(mask, photo.size)).convert("L")
    grown, worn = small.filter(ImageFilter.MaxFilter(3)), small.filter(ImageFilter.MinFilter(3))
    # The inside is lightened, since a green tint would cancel a burn's redness.
    photo.paste("white", mask=small.point(lambda v: v // 10))
    photo.paste(colour, mask=ImageChops.subtract(grown, worn))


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
