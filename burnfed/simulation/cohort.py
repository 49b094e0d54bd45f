"""A simulation's photos: who holds which, and which of them test the model."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from burnfed.shared.data.folder import read_dataset
from burnfed.shared.data.sample import Sample
from burnfed.shared.errors import InputError
from burnfed.shared.progress import log
from burnfed.shared.study.labels import part_in
from burnfed.shared.study.settings import Study
from burnfed.simulation.splits import split_sites


@dataclass(frozen=True)
class Cohort:
    sites: dict[str, list[Sample]]
    test: list[Sample]

    @property
    def held(self) -> list[Sample]:
        return [sample for samples in self.sites.values() for sample in samples]

    def digest(self) -> str:
        """Changes with any photo, label or site, but not with a file's name or place."""
        lines = sorted(
            repr(
                (site, s.content, s.group, s.role, s.depth, [s.mask_digest(task) for task in sorted(s.masks)])
            )
            for site, samples in self.sites.items()
            for s in samples
        )
        return hashlib.sha256("\n".join(lines).encode()).hexdigest()


def gather(data: Sequence[Path], test: Sequence[Path], study: Study, sites: int | None, split: str) -> Cohort:
    if both := set(data) & set(test):
        raise InputError(f"{min(both)} is given for training and for testing. Give it as one or the other.")
    # Read together, so that a patient or a copy on both sides is noticed.
    samples = read_dataset([*data, *test])
    held = [sample for sample in samples if sample.folder not in test]
    if test:
        tested = _unseen([sample for sample in samples if sample.folder in test], held)
    else:
        tested = [sample for sample in held if part_in(study, sample) == "test"]
    return Cohort(split_sites(held, sites, split, study.seed), tested)


def _unseen(offered: list[Sample], held: list[Sample]) -> list[Sample]:
    known = {sample.group for sample in held}
    seen = [sample for sample in offered if sample.group in known]
    if len(seen) == len(offered):
        raise InputError(
            f"Every photo in {offered[0].folder} shares a patient, a case or a copy with the training data. "
            "Test on other patients, or give different patients different ids."
        )
    if seen:
        log.warning(
            "Left out %d test photos that share a patient, a case or a copy with the training data: %s",
            len(seen),
            ", ".join(sample.name for sample in seen[:10]) + (", ..." if len(seen) > 10 else ""),
        )
    return [sample for sample in offered if sample.group not in known]
