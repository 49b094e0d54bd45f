"""Masks from seeds, and the shares from which a seed can be recovered."""

from collections.abc import Mapping

import numpy as np
from Crypto.Protocol.SecretSharing import Shamir
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from burnfed.shared.terms import CHUNK_VALUES, Term, chunks

SEED_BYTES = 16

_ZEROS = memoryview(bytes(8 * CHUNK_VALUES))


def derive_key(secret: bytes, purpose: str) -> bytes:
    return HKDF(hashes.SHA256(), 32, None, f"burnfed {purpose}".encode()).derive(secret)


def agreement_key(seed: bytes) -> X25519PrivateKey:
    """Grown from a seed, since the seed is what fits in a Shamir share."""
    return X25519PrivateKey.from_private_bytes(derive_key(seed, "agreement key"))


def agree(own: X25519PrivateKey, peer: bytes, purpose: str) -> bytes:
    return derive_key(own.exchange(X25519PublicKey.from_public_bytes(peer)), purpose)


def self_mask(seed: bytes) -> tuple[bytes, int]:
    return derive_key(seed, "self mask"), 1


def pair_mask(own: X25519PrivateKey, site: str, peer: str, peer_key: bytes) -> tuple[bytes, int]:
    """One of the pair adds it and the other subtracts it, so it cancels in the sum."""
    return agree(own, peer_key, "pair mask"), 1 if site < peer else -1


def add_masks(term: Term, masks: list[tuple[bytes, int]]) -> None:
    """Add each key's AES-CTR stream, with its sign, in place. Only a value's ring bytes count afterwards."""
    # A key is used for one mask only, so the counter may start from zero.
    streams = [(Cipher(algorithms.AES(key), modes.CTR(bytes(16))).encryptor(), sign) for key, sign in masks]
    for words in term.words.values():
        for chunk in chunks(words):
            for stream, sign in streams:
                noise = np.frombuffer(stream.update(_ZEROS[: chunk.nbytes]), chunk.dtype)
                (np.add if sign > 0 else np.subtract)(chunk, noise, out=chunk)


def split_seed(seed: bytes, threshold: int, holders: int) -> list[bytes]:
    return [share for _, share in Shamir.split(threshold, holders, seed, ssss=False)]


def recover_seed(shares: Mapping[int, bytes]) -> bytes:
    """`shares` are keyed by their holder's place in `split_seed`'s result."""
    return Shamir.combine([(place + 1, share) for place, share in shares.items()], ssss=False)
