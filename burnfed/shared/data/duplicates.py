"""Finding photos that are re-saved or resized copies of each other."""

from collections.abc import Iterator, Sequence

import numpy as np

from burnfed.shared.data.photos import THUMBNAIL_SIDE, PhotoFacts

# In 8-bit levels, between thumbnails. The maximum keeps apart photos that share a plain background.
_MAX_DIFFERENCE = 10
_MEAN_DIFFERENCE = 1.5
_BLOCK_DIFFERENCE = 1.5
_MIN_CONTRAST = 4
_ASPECT_DIFFERENCE = 0.02
_BLOCKS = 4


def copy_pairs(photos: Sequence[PhotoFacts]) -> Iterator[tuple[str, str]]:
    """Contents of different files that show one picture. No pair depends on the other photos."""
    distinct = {photo.content: photo for photo in photos}.values()
    # Nothing tells a copy of a blank picture from another blank picture.
    detailed = [photo for photo in distinct if photo.thumbnail.std(axis=(0, 1)).max() >= _MIN_CONTRAST]
    if len(detailed) < 2:
        return
    from scipy.spatial import KDTree  # Slow to import, and one loose photo has no need of it.

    blocks = np.array([_block_means(photo.thumbnail) for photo in detailed])
    for first, second in KDTree(blocks).query_pairs(_BLOCK_DIFFERENCE, p=np.inf, output_type="ndarray"):
        if _same_picture(detailed[first], detailed[second]):
            yield detailed[first].content, detailed[second].content


def _block_means(thumbnail: np.ndarray) -> np.ndarray:
    side = THUMBNAIL_SIDE // _BLOCKS
    return thumbnail.reshape(_BLOCKS, side, _BLOCKS, side, 3).mean(axis=(1, 3, 4)).ravel()


def _same_picture(first: PhotoFacts, second: PhotoFacts) -> bool:
    aspects = first.size[0] * second.size[1] / (first.size[1] * second.size[0])
    if abs(np.log(aspects)) > _ASPECT_DIFFERENCE:
        return False
    difference = np.abs(first.thumbnail.astype(np.int16) - second.thumbnail)
    return bool(difference.max() <= _MAX_DIFFERENCE and difference.mean() <= _MEAN_DIFFERENCE)
