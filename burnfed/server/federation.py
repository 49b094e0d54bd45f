"""The one entrance. Each reply is checked, added to the sum and dropped; no single term is kept."""

import math
import secrets
import time
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from burnfed.server.link import Link
from burnfed.shared.bundle.contents import Bundle
from burnfed.shared.errors import BurnfedError
from burnfed.shared.features.encoder import encoder_digest
from burnfed.shared.progress import log
from burnfed.shared.protocol.messages import EXPLANATIONS, Reply, Request
from burnfed.shared.protocol.question import Question, Sum
from burnfed.shared.records import from_bytes, to_bytes
from burnfed.shared.seeds import derive_seed
from burnfed.shared.study.settings import Study
from burnfed.shared.terms import Layout, Term, TermError, check_bounds, to_values, unpack

SILENT = "it is offline, or did not answer in time"

_RETRY_EVERY_S = 0.5


class NoQuorum(BurnfedError):
    """Too few sites gave a usable answer."""


@dataclass
class Traffic:
    bytes_up: int = 0
    bytes_down: int = 0
    largest_round_upload_bytes: int = 0


@dataclass
class _Tally:
    layout: Layout
    total: Term
    terms: dict[str, dict[str, np.ndarray]] | None = None
    counted: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)


class Federation:
    def __init__(self, link: Link, study: Study, study_id: str, expected: tuple[str, ...] = ()) -> None:
        """`expected` sites count towards the quorum even before they are seen, as after a restart."""
        self.link = link
        self.study = study
        self.study_id = study_id
        self.encoder_sha256 = encoder_digest() if study.needs_encoder else None
        self.traffic = Traffic()
        self.expected = set(expected)
        self.left_out: dict[str, str] = {}
        """Why each site is missing from the latest sum."""
        self._sitting_out: dict[str, set[str]] = defaultdict(set)
        self._model_sent: dict[str, str] = {}

    def sum(
        self, question: Question, model: Bundle | None = None, *, singly: bool = False, share: float = 1
    ) -> Sum:
        """Ask a `share` of the sites, and again for as long as absent ones could make up the quorum."""
        give_up_at = None
        while True:
            tally = self._ask(question, model, singly, share)
            needed = self._quorum(len(tally.counted) + len(tally.left_out), question.topic)
            if len(tally.counted) >= needed:
                self._report(tally.left_out)
                return Sum(
                    to_values(tally.layout, tally.total),
                    tuple(sorted(tally.counted)),
                    dict(sorted((tally.terms or {}).items())),
                )
            self._report(tally.left_out)
            absent = {site for site, reason in tally.left_out.items() if reason == SILENT}
            give_up_at = give_up_at or time.monotonic() + self.study.federation.patience_s
            if not self._await(absent, needed - len(tally.counted), give_up_at):
                reasons = "".join(f"\n  {site}: {reason}" for site, reason in sorted(tally.left_out.items()))
                raise NoQuorum(
                    f"Only {len(tally.counted)} of the {needed} sites needed gave an answer on "
                    f"'{question.topic}'.{reasons}\nThe same command resumes from the last finished round."
                )

    def _roster(self, topic: str) -> set[str]:
        return (self.expected & set(self.link.members())) - self._sitting_out[topic]

    def _quorum(self, sites: int, topic: str) -> int:
        """A lone survivor never makes the model, unless it is the only site with such labels."""
        if not sites:
            return 0 if self._sitting_out[topic] else 1
        return max(min(2, sites), math.ceil(self.study.federation.quorum * sites))

    def _await(self, absent: set[str], missing: int, give_up_at: float) -> bool:
        while len(absent & set(self.link.members())) >= missing and time.monotonic() < give_up_at:
            time.sleep(_RETRY_EVERY_S)
            if len(absent & set(self.link.online())) >= missing:
                return True
        return False

    def _ask(self, question: Question, model: Bundle | None, singly: bool, share: float) -> _Tally:
        online = set(self.link.online())
        self.expected |= online
        roster = self._roster(question.topic)
        if share < 1:
            turn = (self.study.seed, question.topic, getattr(question, "finished", 0))
            drawn = sorted(roster, key=lambda site: derive_seed("sites", *turn, site))
            roster = set(drawn[: max(2, round(share * len(roster)))])
        layout = question.layout()
        tally = _Tally(layout, np.zeros(sum(part.size for part in layout.values()), np.int64))
        tally.terms = {} if singly else None
        tally.left_out = dict.fromkeys(roster, SILENT)
        if asked := roster & online:
            request = Request(
                id=secrets.token_hex(16),
                study_id=self.study_id,
                study=self.study,
                encoder_sha256=self.encoder_sha256,
                sites=len(asked),
                question=question,  # type: ignore[arg-type]
                model_digest=model.digest if model else None,
            )
            self._collect(request, model, asked, tally)
            # A site that has restarted has forgotten the model.
            if forgot := {site for site in asked if tally.left_out.get(site) == EXPLANATIONS["model-needed"]}:
                self._model_sent = {s: sent for s, sent in self._model_sent.items() if s not in forgot}
                self._collect(request, model, forgot, tally)
        return tally

    def _collect(self, request: Request, model: Bundle | None, sites: set[str], tally: _Tally) -> None:
        requests = dict.fromkeys(sorted(sites), to_bytes(request))
        if model and (lacking := [site for site in requests if self._model_sent.get(site) != model.digest]):
            requests |= dict.fromkeys(lacking, to_bytes(request.model_copy(update={"model": model})))
            self._model_sent |= dict.fromkeys(lacking, model.digest)
        self.traffic.bytes_down += sum(map(len, requests.values()))
        waiting = set(sites)
        for site, payload in self.link.exchange(requests, self.study.federation.deadline_s):
            self.traffic.bytes_up += len(payload)
            if site in waiting and self._admit(site, payload, request, tally):
                waiting.remove(site)

    def _admit(self, site: str, payload: bytes, request: Request, tally: _Tally) -> bool:
        """False for a stale reply, which answers some earlier request."""
        try:
            reply = from_bytes(Reply, payload)
        except ValueError:
            tally.left_out[site] = "its reply was malformed"
            return True
        if reply.request_id not in (request.id, None) or (
            reply.request_id is None and reply.outcome == "term"
        ):
            return False
        del tally.left_out[site]
        if reply.outcome == "sat-out":
            self._sitting_out[request.question.topic].add(site)
        elif reply.outcome != "term":
            tally.left_out[site] = EXPLANATIONS[reply.outcome]
        else:
            try:
                term = unpack(tally.layout, reply.term, request.sites)
                check_bounds(tally.layout, term)
            except TermError as error:
                tally.left_out[site] = f"its reply does not fit the request: {error}"
                return True
            tally.total += term
            if tally.terms is not None:
                tally.terms[site] = to_values(tally.layout, term)
            tally.counted.append(site)
            if request.question.kind == "round":
                largest = max(self.traffic.largest_round_upload_bytes, len(payload))
                self.traffic.largest_round_upload_bytes = largest
        return True

    def _report(self, left_out: dict[str, str]) -> None:
        for site, reason in sorted(left_out.items()):
            if self.left_out.get(site) != reason:
                log.warning("%s is left out: %s.", site, reason)
        self.left_out = left_out
