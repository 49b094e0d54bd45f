"""The other sites' enrolled keys, pinned when first seen."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from burnfed.client.home import Home
from burnfed.client.refusal import Refusal
from burnfed.shared.errors import InputError
from burnfed.shared.files import write_json
from burnfed.shared.running import read_stored


def fingerprint(enrolled_key: bytes) -> str:
    """Short enough to read out on the telephone."""
    return hashlib.sha256(enrolled_key).digest()[:16].hex(" ", 2)


def pinned_peers(home: Home) -> dict[str, str]:
    return read_stored(dict[str, str], _file(home)) or {}


def pin_peers(home: Home, keys: Mapping[str, bytes]) -> None:
    pinned = pinned_peers(home)
    offered = {site: fingerprint(key) for site, key in keys.items()}
    for site, offer in offered.items():
        if pinned.get(site, offer) != offer:
            raise Refusal(
                "peer-key",
                f"{site} now has the fingerprint {offer}, not {pinned[site]}. If that site confirms the new "
                f"one, run `burnfed site peers --forget {site}`.",
            )
    if offered.keys() - pinned.keys():
        write_json(_file(home), pinned | offered)


def forget_peer(home: Home, site: str) -> None:
    pinned = pinned_peers(home)
    if pinned.pop(site, None) is None:
        raise InputError(f"No site called '{site}' is known here. `burnfed site peers` lists them.")
    write_json(_file(home), pinned)


def _file(home: Home) -> Path:
    return home.folder / "peers.json"
