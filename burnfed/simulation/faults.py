"""What goes wrong in real federations, on purpose and by seed: sites miss rounds, and mislabel depth."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from burnfed.server.federation import Federation
from burnfed.server.link import Link
from burnfed.shared.classes import ClassSet, class_index, class_names
from burnfed.shared.data.sample import DEPTHS, Sample
from burnfed.shared.errors import InputError
from burnfed.shared.protocol.question import Question, Sum
from burnfed.shared.protocol.stages import Round
from burnfed.shared.seeds import uniform
from burnfed.shared.study.labels import part_in
from burnfed.shared.study.settings import Study
from burnfed.simulation.setup import Faults

_NO_DEADLINE_S = 365 * 86_400


def mislabel(sites: Mapping[str, Sequence[Sample]], study: Study, faults: Faults) -> dict[str, list[Sample]]:
    """The first sites move each depth to the next class. Test patients keep the truth, to be scored by."""
    if faults.mislabelling_sites > len(sites):
        raise InputError(
            f"faults.mislabelling_sites is {faults.mislabelling_sites}, but there are only "
            f"{len(sites)} sites. Lower it, or raise --sites."
        )

    def as_labelled(sample: Sample) -> Sample:
        spared = uniform("mislabelled", study.seed, sample.group) >= faults.mislabelled_share
        if spared or sample.depth is None or part_in(study, sample) == "test":
            return sample
        regions = tuple(replace(one, depth=_next_class(study.classes, one.depth)) for one in sample.regions)
        return replace(sample, depth=_next_class(study.classes, sample.depth), regions=regions)

    return {
        name: list(map(as_labelled, samples) if index < faults.mislabelling_sites else samples)
        for index, (name, samples) in enumerate(sites.items())
    }


def _next_class(classes: ClassSet, depth: str) -> str:
    index = class_index(classes, depth)
    if index is None:
        return depth
    wrong = (index + 1) % len(class_names(classes))
    return next(label for label in DEPTHS if class_index(classes, label) == wrong)


class UnreliableFederation(Federation):
    """Who misses a round follows from the seed, so a resumed run has the same gaps."""

    def __init__(self, link: Link, study: Study, study_id: str, dropout_share: float, **options: Any) -> None:
        self._lossy = _LossyLink(link)
        self._dropout_share = dropout_share
        super().__init__(self._lossy, study, study_id, **options)

    def sum(self, question: Question, *arguments: Any, **options: Any) -> Sum:
        if isinstance(question, Round):
            turn = (self.study.seed, question.task, question.finished)
            self._lossy.absent = {
                site for site in self.link.members() if uniform("dropout", *turn, site) < self._dropout_share
            }
        return super().sum(question, *arguments, **options)


class _LossyLink:
    """Loses the next request to each absent site. They are back if the round has to be repeated.

    It waits for the others however long they take: simulated sites queue for the same cores.
    """

    def __init__(self, link: Link) -> None:
        self._link = link
        self.absent: set[str] = set()

    def members(self) -> list[str]:
        return self._link.members()

    def online(self) -> list[str]:
        return self._link.online()

    def enrolled_key(self, site: str) -> bytes | None:
        return self._link.enrolled_key(site)

    def exchange(self, requests: Mapping[str, bytes], deadline_s: float) -> Iterator[tuple[str, bytes]]:
        lost, self.absent = self.absent, set()
        return self._link.exchange(
            {site: requests[site] for site in requests if site not in lost}, _NO_DEADLINE_S
        )
