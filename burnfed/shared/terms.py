"""Terms of a sum: the only form in which numbers leave a site.

A term is one flat array of fixed-point integers, so a sum is exact in any order. On the wire each of its
fields takes the narrowest whole-byte ring in which the sum over all sites cannot wrap.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Term = NDArray[np.int64]
Values = Mapping[str, ArrayLike]

CHUNK_VALUES = 32_768
"""Passes over a large term go chunk by chunk, which stays in the processor's cache."""

MAX_PHOTOS = 1_000_000
"""The most photos that one site may hold. It bounds every count."""

_WORDS = (1, 2, 4, 8)


class TermError(ValueError):
    """A term does not fit its layout."""


class NotFinite(TermError):
    pass


@dataclass(frozen=True)
class Field:
    """One named part of a term. `bound` holds for each value of one site; `step` is the resolution."""

    shape: tuple[int, ...]
    bound: float
    step: float = 1
    signed: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def limit(self) -> int:
        return math.ceil(self.bound / self.step)

    def ring_bytes(self, sites: int) -> int:
        bits = (sites * self.limit).bit_length() + self.signed
        if bits > 63:
            raise TermError(f"a sum over {sites} sites would overflow 63 bits")
        return max(1, math.ceil(bits / 8))

    def snap(self, values: ArrayLike) -> NDArray[np.float64]:
        """Round each photo's share before adding, and the sum no longer depends on who holds the photo."""
        return np.rint(np.asarray(values, np.float64) / self.step) * self.step


Layout = Mapping[str, Field]


def to_term(layout: Layout, values: Values) -> Term:
    """Fixed-point form of `values`. Anything out of bounds is an error, never a clip."""
    if values.keys() != layout.keys():
        raise TermError("the fields are not those asked for")
    term = zero_term(layout)
    for name, field, span in spans(layout):
        value = np.asarray(values[name])
        if value.shape != field.shape:
            raise TermError(f"'{name}' has the wrong shape")
        flat, steps = value.reshape(-1), term[span]
        for start in range(0, field.size, CHUNK_VALUES):
            chunk = flat[start : start + CHUNK_VALUES]
            if chunk.dtype.kind == "f" or field.step != 1:
                if not np.isfinite(chunk).all():
                    raise NotFinite(f"'{name}' is not finite")
                chunk = np.rint(chunk / np.float64(field.step))
            _check_bound(name, field, chunk)
            steps[start : start + CHUNK_VALUES] = chunk
    return term


def to_values(layout: Layout, term: Term) -> dict[str, np.ndarray]:
    """Natural units again: int64 where the step is 1, else float64."""
    return {
        name: (term[span] if field.step == 1 else term[span] * float(field.step)).reshape(field.shape)
        for name, field, span in spans(layout)
    }


def check_bounds(layout: Layout, term: Term, sites: int = 1) -> None:
    """Check one site's term, or the sum of `sites` terms."""
    for name, field, span in spans(layout):
        _check_bound(name, field, term[span], sites)


def zero_term(layout: Layout) -> Term:
    return np.zeros(sum(field.size for field in layout.values()), np.int64)


def wrap(layout: Layout, term: Term, sites: int) -> Term:
    """Bring each value into its ring, in place."""
    for _, field, span in spans(layout):
        words, spare = term[span].view("i8" if field.signed else "u8"), 64 - 8 * field.ring_bytes(sites)
        words <<= spare
        words >>= spare
    return term


def packed_size(layout: Layout, sites: int) -> int:
    return sum(field.size * field.ring_bytes(sites) for field in layout.values())


def pack(layout: Layout, term: Term, sites: int) -> bytes:
    parts = []
    for _, field, span in spans(layout):
        width, words = field.ring_bytes(sites), np.ascontiguousarray(term[span], "<i8")
        low = (
            words.astype(f"<u{width}")
            if width in _WORDS
            else np.ndarray(field.size, f"V{width}", words, 0, (8,))
        )
        parts.append(np.ascontiguousarray(low).view(np.uint8).data)
    return b"".join(parts)


def unpack(layout: Layout, payload: bytes, sites: int) -> Term:
    if len(payload) != packed_size(layout, sites):
        raise TermError(f"the reply has {len(payload)} bytes in place of {packed_size(layout, sites)}")
    term = zero_term(layout)
    offset = 0
    for _, field, span in spans(layout):
        width, kind = field.ring_bytes(sites), "<i" if field.signed else "<u"
        if width in _WORDS:
            term[span] = np.frombuffer(payload, f"{kind}{width}", field.size, offset)
        elif field.size:
            # Each value goes into the top of its word, and the shift then restores its sign.
            words = term[span].view(f"{kind}8")
            top = np.ndarray(field.size, f"V{width}", words, 8 - width, (8,))
            top[:] = np.frombuffer(payload, f"V{width}", field.size, offset)
            words >>= 64 - 8 * width
        offset += field.size * width
    return term


def spans(layout: Layout) -> Iterator[tuple[str, Field, slice]]:
    start = 0
    for name, field in layout.items():
        yield name, field, slice(start, start + field.size)
        start += field.size


def _check_bound(name: str, field: Field, steps: np.ndarray, sites: int = 1) -> None:
    limit = sites * field.limit
    if steps.size and (steps.max() > limit or steps.min() < (-limit if field.signed else 0)):
        raise TermError(f"'{name}' is outside its bound")
