"""What every job on a real federation starts with, and the smallest of them: the survey."""

import secrets
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from burnfed.server.deployment.delivery import deliver_owed
from burnfed.server.deployment.folder import Coordinator
from burnfed.server.deployment.grid import Announce, Result, run_deployed
from burnfed.server.deployment.ledger import Ledger
from burnfed.server.federation import Federation, NoQuorum
from burnfed.server.link import Link
from burnfed.server.survey import Totals, take_survey
from burnfed.shared.protocol.question import Question, Sum
from burnfed.shared.protocol.stages import Round
from burnfed.shared.study.files import vary
from burnfed.shared.study.settings import Study

READY = "ready"


class Convened(Federation):
    """Tells `status` what it is asking, and remembers who has missed any sum."""

    def __init__(self, link: Link, study: Study, study_id: str, announce: Announce) -> None:
        super().__init__(link, study, study_id)
        self.missed: dict[str, str] = {}
        self._announce = announce

    def sum(self, question: Question, *args: Any, **kwargs: Any) -> Sum:
        number = question.finished + 1 if isinstance(question, Round) and question.train else None
        self._announce(question.topic, number)
        try:
            return super().sum(question, *args, **kwargs)
        finally:
            self.missed |= self.left_out


Convene = Callable[[Study, str], Convened]
"""Gives the federation for a study and its id."""


def run_job(
    coordinator: Coordinator, name: str, job: Callable[[Convene], Result], awaited: Collection[str] = ()
) -> Result:
    def on_link(link: Link, announce: Announce) -> Result:
        deliver_owed(link, Ledger(coordinator))
        return job(lambda study, study_id: Convened(link, study, study_id, announce))

    return run_deployed(coordinator, name, on_link, awaited)


@dataclass(frozen=True)
class Surveyed:
    verdicts: dict[str, str]
    """For each member: READY, or why it would be left out."""
    totals: Totals | None
    """None where too few sites were ready."""


def survey(coordinator: Coordinator, study: Study) -> Surveyed:
    def job(convene: Convene) -> Surveyed:
        # Named apart, so that a site neither logs it as the study nor spends the study's approval on it.
        surveying = vary(study, {"name": "survey", "federation": {"patience_s": 0}})
        federation = convene(surveying, secrets.token_hex(16))
        try:
            totals = take_survey(federation)
        except NoQuorum:
            totals = None
        verdicts = {
            site: federation.missed.get(site, READY if site in federation.expected else "it is offline")
            for site in federation.link.members()
        }
        return Surveyed(verdicts, totals)

    return run_job(coordinator, f"survey for {study.name}", job)
