"""The one request and the one reply."""

from importlib.metadata import version
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, StringConstraints

from burnfed.shared.bundle.contents import Bundle
from burnfed.shared.protocol.forest import (
    BagSizes,
    BinCounts,
    FeatureMoments,
    PermutedErrors,
    PhotoCount,
    SplitCounts,
)
from burnfed.shared.protocol.stages import InputMoments, Keep, Prepare, Round, Score, Survey
from burnfed.shared.records import Record
from burnfed.shared.study.settings import Study

VERSION = version("burnfed")
MAX_MESSAGE_BYTES = 2**30
MAX_SITES = 1000

# Where a Flower message holds the request or the reply, as one run of bytes.
RECORD_KEY = "burnfed"
PAYLOAD_KEY = "payload"

Hex = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{16,64}$")]

AnyQuestion = Annotated[
    Survey
    | Prepare
    | InputMoments
    | Round
    | Score
    | Keep
    | PhotoCount
    | FeatureMoments
    | BagSizes
    | BinCounts
    | SplitCounts
    | PermutedErrors,
    Field(discriminator="kind"),
]

Failure = Literal[
    "version",
    "encoder",
    "malformed",
    "too-large",
    "model-needed",
    "data",
    "not-finite",
    "out-of-bounds",
    "disk",
    "memory",
    "internal",
]

EXPLANATIONS: dict[Failure, str] = {
    "version": f"it runs another version of burnfed than the coordinator's, {VERSION}",
    "encoder": "its encoder weights are missing, or differ from the coordinator's",
    "malformed": "it could not make sense of the request, or lacks a model that the study names",
    "too-large": "the request was larger than it accepts",
    "model-needed": "it does not have the model that the request refers to",
    "data": "it cannot use its data; its own log says why",
    "not-finite": "its result was NaN or infinite",
    "out-of-bounds": "its result was implausibly large",
    "disk": "it cannot write to its disk",
    "memory": "it ran out of memory",
    "internal": "it met an unexpected error; its own log says which",
}


class Heading(Record):
    """The part of a request that every version of burnfed can read."""

    model_config = ConfigDict(extra="ignore")

    version: Annotated[str, StringConstraints(pattern=r"^[0-9A-Za-z.+!-]{1,40}$")] = VERSION
    id: Hex


class Request(Heading):
    """Complete in itself, so a site may restart or join at any moment."""

    model_config = ConfigDict(extra="forbid")

    study_id: Hex
    study: Study
    encoder_sha256: Hex | None
    sites: int = Field(ge=1, le=MAX_SITES)
    """How many terms the sum may have, which sets the ring."""
    question: AnyQuestion
    model_digest: Hex | None = None
    model: Bundle | None = None
    """Sent once; after that the digest is enough."""


class Reply(Record):
    """No free text: an error leaves a site as its kind alone."""

    request_id: Hex | None
    outcome: Literal["term", "sat-out"] | Failure
    term: bytes = b""
