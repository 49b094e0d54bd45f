"""Central evaluation, on photos that the evaluator holds."""

from collections.abc import Sequence
from dataclasses import dataclass

from burnfed.shared.bundle.model import Model
from burnfed.shared.data.sample import Sample
from burnfed.shared.features.cache import Cache
from burnfed.shared.scoring.cases import Case, cases_of
from burnfed.shared.scoring.counts import Counts, count
from burnfed.shared.scoring.outcomes import Outcome, outcomes_of


@dataclass(frozen=True)
class Evaluation:
    counts: Counts
    outcomes: list[Outcome]
    cases: list[Case]


def evaluate_samples(
    model: Model, samples: Sequence[Sample], cache: Cache, seed: int = 0, subgroups: Sequence[str] = ()
) -> Evaluation:
    outcomes = outcomes_of(model, samples, cache)
    cases = cases_of(outcomes, seed)
    return Evaluation(count(outcomes, cases, len(model.class_names)), outcomes, cases)
