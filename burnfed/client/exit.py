"""The one exit. All that leaves a site is what `Exit.reply_to` returns: a term, or a kind of failure."""

import errno
import threading

import torch

from burnfed.client.home import Home
from burnfed.client.site import ModelNeeded, Site
from burnfed.shared.errors import BurnfedError, InputError
from burnfed.shared.features.encoder import encoder_digest
from burnfed.shared.progress import log
from burnfed.shared.protocol.messages import MAX_MESSAGE_BYTES, VERSION, Failure, Heading, Reply, Request
from burnfed.shared.records import from_bytes, to_bytes
from burnfed.shared.terms import NotFinite, TermError, pack, to_term


class Refusal(Exception):
    """`kind` goes to the coordinator, and the reason stays in the site's own log."""

    def __init__(self, kind: Failure, reason: str) -> None:
        super().__init__(reason)
        self.kind = kind


class Exit:
    def __init__(self, home: Home) -> None:
        self.home = home
        self._site: Site | None = None
        self._one_at_a_time = threading.Lock()

    def reply_to(self, payload: bytes) -> bytes:
        request_id = None
        try:
            request_id = _heading(payload).id
            request = _admit(payload)
            with self._one_at_a_time:
                reply = self._answer(request)
        except Exception as error:
            reply = Reply(request_id=request_id, outcome=self._failure(error))
        return to_bytes(reply)

    def _answer(self, request: Request) -> Reply:
        site = self._site
        if site is None or (site.study_id, site.study) != (request.study_id, request.study):
            site = self._site = Site(self.home, request.study_id, request.study)
        values = site.answer(request)
        if values is None:
            return Reply(request_id=request.id, outcome="sat-out")
        layout = request.question.layout()
        return Reply(
            request_id=request.id, outcome="term", term=pack(layout, to_term(layout, values), request.sites)
        )

    def _failure(self, error: Exception) -> Failure:
        kind = _kind_of(error)
        if kind != "model-needed":
            log.error("%s: %s", self.home.folder.name, error, exc_info=kind == "internal")
        return kind


def _heading(payload: bytes) -> Heading:
    if len(payload) > MAX_MESSAGE_BYTES:
        raise Refusal("too-large", f"Refused a request of {len(payload):,} bytes.")
    try:
        return from_bytes(Heading, payload)
    except ValueError as error:
        raise Refusal("malformed", "Refused a message that is not a burnfed request.") from error


def _admit(payload: bytes) -> Request:
    if (theirs := _heading(payload).version) != VERSION:
        raise Refusal(
            "version", f"The coordinator runs burnfed {theirs}, and this site {VERSION}. Install {theirs}."
        )
    try:
        request = from_bytes(Request, payload)
    except ValueError as error:
        raise Refusal("malformed", f"Refused a request: {error}") from error
    if request.encoder_sha256:
        try:
            ours = encoder_digest()
        except BurnfedError as error:
            raise Refusal("encoder", str(error)) from error
        if ours != request.encoder_sha256:
            raise Refusal(
                "encoder",
                f"The coordinator's encoder weights have SHA-256 {request.encoder_sha256}, and this site's "
                f"{ours}. Set BURNFED_WEIGHTS to a copy of the coordinator's.",
            )
    return request


def _kind_of(error: Exception) -> Failure:
    cause = error if isinstance(error, OSError) else error.__cause__
    if isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EROFS, errno.EFBIG):
        return "disk"
    match error:
        case Refusal():
            return error.kind
        case ModelNeeded():
            return "model-needed"
        case NotFinite():
            return "not-finite"
        case TermError():
            return "out-of-bounds"
        case InputError() | OSError():
            return "data"
        case MemoryError() | torch.OutOfMemoryError():
            return "memory"
    return "internal"
