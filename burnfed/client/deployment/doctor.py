"""`burnfed site doctor`: everything that keeps a site out of a study, each with its cause and its fix."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from burnfed.client.deployment.dialling import Unreachable, clock_fault, version_fault
from burnfed.client.deployment.enrolling import standing, standing_fault
from burnfed.client.deployment.joining import use_weights
from burnfed.client.home import Home, SiteSettings
from burnfed.client.policy import load_policy, policy_file
from burnfed.client.snapshot import scan
from burnfed.shared.errors import BurnfedError
from burnfed.shared.features.cache import Cache
from burnfed.shared.features.encoder import encoder_digest

_CACHE_BYTES_PER_PHOTO = 2_000_000
_SPARE_BYTES = 500_000_000


@dataclass(frozen=True)
class Finding:
    check: str
    passed: bool
    text: str


def examine(home: Home, settings: SiteSettings, token: str | None = None) -> Iterator[Finding]:
    """With a `token`, the site need not have joined yet. Nothing is changed."""
    yield from _connection(home, settings, token)
    photos = 0

    def data() -> str:
        nonlocal photos
        photos = len(samples := scan(settings))
        return f"{photos} photos of {len({sample.group for sample in samples})} patients"

    if settings.data:
        yield _attempt("data", data)
    if policy_file(home).exists():
        yield _attempt("policy", lambda: f"sums need {load_policy(home).fewest_sites} sites or more")
    yield _attempt("disk space", lambda: _room(home, photos))
    yield _attempt("encoder", lambda: _encoder(settings))


def _connection(home: Home, settings: SiteSettings, token: str | None = None) -> Iterator[Finding]:
    assert settings.membership is not None
    try:
        verdict = standing(home, settings.membership, token)
    except Unreachable as error:
        yield Finding("connection", False, str(error))
        return
    yield Finding("connection", True, f"{settings.membership.address} answers, with the right certificate")
    for check, fault, text in (
        ("enrolment", standing_fault(verdict, invited=token is not None), f"in order for {settings.name}"),
        ("clock", clock_fault(verdict), "agrees with the coordinator's"),
        ("version", version_fault(verdict), f"{verdict.version}, as the coordinator's"),
    ):
        yield Finding(check, fault is None, fault or text)


def _attempt(check: str, describe: Callable[[], str]) -> Finding:
    try:
        return Finding(check, True, describe())
    except BurnfedError as error:
        return Finding(check, False, str(error))


def _room(home: Home, photos: int) -> str:
    cache = Cache(home.folder / "cache").folder
    uncached = max(0, photos - sum(1 for _ in cache.glob("*/*")))
    _require_room(home.folder, _SPARE_BYTES)
    return f"{_require_room(cache, _SPARE_BYTES + uncached * _CACHE_BYTES_PER_PHOTO) / 1e9:.1f} GB free"


def _require_room(folder: Path, needed: int) -> int:
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise BurnfedError(f"Cannot write in {nearest}: {error.strerror}. Choose another --home.") from error
    if (free := shutil.disk_usage(nearest).free) < needed:
        raise BurnfedError(
            f"The disk of {folder} has {free / 1e9:.1f} GB free, and a study needs about {needed / 1e9:.1f}. "
            "Free some space, or move the folder to a larger disk."
        )
    return free


def _encoder(settings: SiteSettings) -> str:
    use_weights(settings)
    return f"SHA-256 {encoder_digest()}"
