"""The one entrance: ask the sites a question, and give the sum of their answers once a quorum has replied."""

import math
import secrets
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from burnfed.server.link import Link
from burnfed.server.roll_call import MAY_RETURN, RollCall, Traffic
from burnfed.server.secure_sum import Require, genuine_adverts, open_sum
from burnfed.shared.bundle.contents import Bundle
from burnfed.shared.errors import BurnfedError
from burnfed.shared.features.encoder import encoder_digest
from burnfed.shared.progress import log
from burnfed.shared.protocol.messages import Reply, Request
from burnfed.shared.protocol.outcomes import EXPLANATIONS
from burnfed.shared.protocol.question import Question, Sum
from burnfed.shared.records import to_bytes
from burnfed.shared.seeds import derive_seed
from burnfed.shared.study.settings import Study
from burnfed.shared.terms import to_values, zero_term

_RETRY_EVERY_S = 0.5
_MOST_INTERRUPTIONS = 3
_STEP_DEADLINE_S = 300
"""For the steps of a secure sum, which involve no training."""


class NoQuorum(BurnfedError):
    """Too few sites gave a usable answer."""


class TooFewSites(NoQuorum):
    """Nobody is absent: fewer sites take part in the topic than their policies allow in a sum."""


class SitesChanged(Exception):
    """A sum that had to be over certain sites could only be over these. It was not opened."""

    def __init__(self, sites: Iterable[str]) -> None:
        super().__init__()
        self.sites = tuple(sorted(sites))


class _Interrupted(Exception):
    """A site restarted before anything was opened. It is back, so the sum can be had whole."""


class _Shortfall(Exception):
    def __init__(self, present: int, needed: int, note: str = "") -> None:
        super().__init__()
        self.present, self.needed, self.note = present, needed, note


class Federation:
    def __init__(
        self, link: Link, study: Study, study_id: str, expected: tuple[str, ...] = (), *, masked: bool = True
    ) -> None:
        """`expected` sites count towards the quorum even before they are seen, as after a restart."""
        self.link = link
        self.study = study
        self.study_id = study_id
        self.masked = masked
        self.encoder_sha256 = encoder_digest() if study.needs_encoder else None
        self.traffic = Traffic()
        self.expected = set(expected)
        self.left_out: dict[str, str] = {}
        """Why each site is missing from the latest sum."""
        self._sitting_out: dict[str, set[str]] = defaultdict(set)
        self._model_sent: dict[str, str] = {}

    def sum(
        self,
        question: Question,
        model: Bundle | None = None,
        *,
        singly: bool = False,
        share: float = 1,
        among: Collection[str] | None = None,
        every: bool = False,
    ) -> Sum:
        """Ask a `share` of the sites, or only those `among`; with `every`, it is all of them or SitesChanged.

        It asks again for as long as absent sites could still make up the quorum.
        """
        give_up_at, interruptions = None, 0
        while True:
            online = set(self.link.online())
            self.expected |= online
            roster = self._roster(question, share, among)
            request = Request(
                id=secrets.token_hex(16),
                study_id=self.study_id,
                study=self.study,
                encoder_sha256=self.encoder_sha256,
                sites=max(len(roster), 1),
                question=question,  # type: ignore[arg-type]
                masked=self.masked and not singly and bool(question.layout()),
                model_digest=model.digest if model else None,
            )
            roll = RollCall(self.link, request, roster, self.traffic)
            try:
                replies = self._ask(roll, model, roster & online)
                return self._add_up(
                    roll,
                    replies,
                    roster,
                    singly,
                    set(among or ()) if every else None,
                    interruptions < _MOST_INTERRUPTIONS,
                )
            except _Interrupted:
                interruptions += 1
                continue
            except _Shortfall as shortfall:
                lacking = shortfall
            finally:
                self._report(roll)
            absent = {site for site, reason in roll.left_out.items() if reason in MAY_RETURN}
            give_up_at = give_up_at or time.monotonic() + self.study.federation.patience_s
            if not self._await(absent, max(lacking.needed - lacking.present, 1), give_up_at):
                raise _no_quorum(roll, lacking)

    def _roster(self, question: Question, share: float, among: Collection[str] | None) -> set[str]:
        roster = (self.expected & set(self.link.members())) - self._sitting_out[question.topic]
        if share < 1:
            turn = (self.study.seed, question.topic, getattr(question, "finished", 0))
            drawn = sorted(roster, key=lambda site: derive_seed("sites", *turn, site))
            roster = set(drawn[: max(2, round(share * len(roster)))])
        return roster if among is None else roster & set(among)

    def _ask(self, roll: RollCall, model: Bundle | None, sites: set[str]) -> Iterator[tuple[str, Reply]]:
        request, deadline_s = roll.request, self.study.federation.deadline_s
        payloads = dict.fromkeys(sorted(sites), to_bytes(request))
        if model is None:
            yield from roll.call(payloads, deadline_s)
            return

        def with_model(lacking: list[str]) -> dict[str, bytes]:
            self._model_sent |= dict.fromkeys(lacking, model.digest)
            return (
                dict.fromkeys(lacking, to_bytes(request.model_copy(update={"model": model})))
                if lacking
                else {}
            )

        payloads |= with_model([site for site in payloads if self._model_sent.get(site) != model.digest])
        yield from roll.call(payloads, deadline_s)
        # A site that has restarted has forgotten the model.
        forgot = [site for site in payloads if roll.left_out.get(site) == EXPLANATIONS["model-needed"]]
        yield from roll.call(with_model(forgot), deadline_s)

    def _add_up(
        self,
        roll: RollCall,
        replies: Iterator[tuple[str, Reply]],
        roster: set[str],
        singly: bool,
        all_of: set[str] | None,
        may_repeat: bool,
    ) -> Sum:
        def require(sites: Iterable[str], fewest: int = 0) -> None:
            present = set(sites)
            if may_repeat and EXPLANATIONS["interrupted"] in roll.left_out.values():
                raise _Interrupted
            needed = max(
                fewest, self._quorum(len(roster - roll.sat_out.keys()), roll.request.question.topic, roll)
            )
            if len(present) < needed:
                raise _Shortfall(len(present), needed)
            if all_of is not None and present != all_of:
                raise SitesChanged(present)

        if roll.request.masked:
            return self._add_up_masked(roll, dict(replies), require)
        total, counted, singles = zero_term(roll.layout), [], {}
        for site, term in roll.terms(replies):
            total += term
            counted.append(site)
            if singly:
                singles[site] = to_values(roll.layout, term)
        require(counted)
        return Sum(to_values(roll.layout, total), tuple(sorted(counted)), dict(sorted(singles.items())))

    def _add_up_masked(self, roll: RollCall, replies: dict[str, Reply], require: Require) -> Sum:
        adverts = genuine_adverts(roll, replies)
        while strict := [site for site, advert in adverts.items() if advert.min_sites > len(adverts)]:
            if len(strict) == len(adverts):
                roll.left_out |= dict.fromkeys(strict, EXPLANATIONS["min_sites"])
                raise _Shortfall(len(adverts), min(advert.min_sites for advert in adverts.values()))
            for site in strict:
                roll.left_out[site] = EXPLANATIONS["min_sites"]
                del adverts[site]
        require(adverts, 0)
        if not adverts:
            return Sum(to_values(roll.layout, zero_term(roll.layout)), ())
        opened = max((replies[site].opened_over for site in adverts), key=len)
        if opened:
            # It was opened before, or nearly, so the sites will now add up these and no others.
            note = f"\nThe sum was begun over {', '.join(opened)}, and may not be repeated over other sites."

            def require_opened(sites: Iterable[str], fewest: int = 0) -> None:
                if missing := set(opened) - set(sites):
                    raise _Shortfall(len(opened) - len(missing), len(opened), note)

            require, adverts = require_opened, {site: adverts[site] for site in opened if site in adverts}
            require(adverts, 0)
        deadline_s = min(
            self.study.federation.deadline_s, _STEP_DEADLINE_S + self.study.federation.deadline_s / 10
        )
        total, survivors = open_sum(roll, adverts, require, deadline_s)
        return Sum(to_values(roll.layout, total), tuple(survivors))

    def _quorum(self, sites: int, topic: str, roll: RollCall) -> int:
        """A lone survivor never makes the model, unless it is the only site with such labels."""
        if not sites:
            return 0 if self._sitting_out[topic] or roll.sat_out else 1
        return max(min(2, sites), math.ceil(self.study.federation.quorum * sites))

    def _await(self, absent: set[str], missing: int, give_up_at: float) -> bool:
        while len(absent & set(self.link.members())) >= missing and time.monotonic() < give_up_at:
            time.sleep(_RETRY_EVERY_S)
            if len(absent & set(self.link.online())) >= missing:
                return True
        return False

    def _report(self, roll: RollCall) -> None:
        topic = roll.request.question.topic
        self._sitting_out[topic] |= roll.sat_out.keys()
        for site, rule in sorted(roll.sat_out.items()):
            if rule:
                log.info("%s sits out '%s': %s.", site, topic, EXPLANATIONS[rule])
        for site, reason in sorted(roll.left_out.items()):
            if self.left_out.get(site) != reason:
                log.warning("%s is left out: %s.", site, reason)
        self.left_out = roll.left_out


def _no_quorum(roll: RollCall, shortfall: _Shortfall) -> NoQuorum:
    reasons = "".join(f"\n  {site}: {reason}." for site, reason in sorted(roll.left_out.items()))
    message = (
        f"Only {shortfall.present} of the {shortfall.needed} sites needed gave an answer on "
        f"'{roll.request.question.topic}'.{reasons}{shortfall.note}"
    )
    if set(roll.left_out.values()) == {EXPLANATIONS["min_sites"]}:
        return TooFewSites(message)
    return NoQuorum(f"{message}\nThe same command resumes from the last finished round.")
