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

MAX_PHOTOS = 1_000_000
"""The most photos that one site may hold. It bounds every count."""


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
        if value.dtype.kind == "f" or field.step != 1:
            if not np.isfinite(value).all():
                raise NotFinite(f"'{name}' is not finite")
            value = np.rint(value.astype(np.float64) / field.step)
        _check_bound(name, field, value)
        term[span] = value.ravel()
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
    """Each value as its ring holds it."""
    return unpack(layout, pack(layout, term, sites), sites)


def packed_size(layout: Layout, sites: int) -> int:
    return sum(field.size * field.ring_bytes(sites) for field in layout.values())


def pack(layout: Layout, term: Term, sites: int) -> bytes:
    octets = term.astype("<i8", copy=False).view(np.uint8).reshape(-1, 8)
    return b"".join(octets[span, : field.ring_bytes(sites)].tobytes() for _, field, span in spans(layout))


def unpack(layout: Layout, payload: bytes, sites: int) -> Term:
    if len(payload) != packed_size(layout, sites):
        raise TermError(f"the reply has {len(payload)} bytes in place of {packed_size(layout, sites)}")
    term = zero_term(layout)
    padded, offset = payload + bytes(8), 0
    for _, field, span in spans(layout):
        width = field.ring_bytes(sites)
        # Read 8 bytes at every value's start; the shifts drop its neighbour's and restore the sign.
        words = np.ndarray(field.size, "<i8" if field.signed else "<u8", padded, offset, (width,))
        spare = 64 - 8 * width
        term[span] = (words << spare) >> spare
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
