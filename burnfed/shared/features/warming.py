"""The one encoder pass over each photo that the cache does not yet hold."""

from collections.abc import Iterable

from burnfed.shared.data.sample import Sample
from burnfed.shared.features.cache import Cache
from burnfed.shared.features.photo import Photo
from burnfed.shared.hardware import on_every_core
from burnfed.shared.progress import progress


def warm_cache(samples: Iterable[Sample], encoder_size: int, cache: Cache) -> None:
    distinct = {sample.content: sample for sample in samples}.values()
    missing = [sample for sample in distinct if not Photo(sample, encoder_size, cache).is_encoded]
    with progress("Encoding photos", len(missing)) as advance:
        for _ in on_every_core(lambda sample: Photo(sample, encoder_size, cache).encoded, missing):
            advance()
