"""Randomness keyed by meaning, so that it does not depend on order, process or site."""

import hashlib


def derive_seed(*keys: object) -> int:
    """A 63-bit seed. Stored runs depend on this function: changing it moves patients between parts."""
    digest = hashlib.sha256("\0".join(map(str, keys)).encode()).digest()
    return int.from_bytes(digest[:8], "big") >> 1


def uniform(*keys: object) -> float:
    """A number in [0, 1) that the keys alone decide."""
    return (derive_seed(*keys) >> 10) / 2**53
