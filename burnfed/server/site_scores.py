"""Scores on the sites' test patients. Each task is a sum of its own, so each hides among enough sites."""

from typing import get_args

from burnfed.server.federation import Federation, TooFewSites
from burnfed.shared.bundle.contents import Bundle
from burnfed.shared.progress import log
from burnfed.shared.protocol.question import Sum, no_sum
from burnfed.shared.protocol.stages import Score, ScoredPart
from burnfed.shared.scoring.counts import Counts


def score_at_sites(federation: Federation, model: Bundle, *, personal: bool = False) -> Sum:
    """The counts that `scores_of` takes, and the sites that added to any of them. Zeros where none may."""
    values: Counts = {}
    sites: set[str] = set()
    for part in get_args(ScoredPart):
        question = Score(part=part, classes=model.card.classes, personal=personal)
        values |= no_sum(question).values
        if federation.study.privacy or not set(question.labels_used) <= model.card.trained_on.keys():
            continue
        try:
            answer = federation.sum(question, model)
        except TooFewSites:
            log.warning("Too few sites have test patients for '%s', so it has no score.", part)
        else:
            values |= answer.values
            sites |= set(answer.sites)
    return Sum(values, tuple(sorted(sites)))
