"""All that an experiment found, and the same as tables."""

from collections.abc import Sequence
from dataclasses import dataclass

from burnfed.shared.lazy import cached_property
from burnfed.shared.study.labels import is_phantom
from burnfed.simulation.cohort import Photos
from burnfed.simulation.experiments.design import Design
from burnfed.simulation.experiments.statistics import (
    Cell,
    PairedTest,
    Series,
    mean_and_spread,
    paired_tests,
    series_of,
)
from burnfed.simulation.experiments.trials import Point, Trial
from burnfed.simulation.experiments.variations import Variation

Row = dict[str, object]

_COLUMNS = {"seed", "fold", "scored_on", "task", "measure", "value", "training_passes", "kept", "mean", "sd"}
_COLUMNS |= {
    "repeats",
    "factor",
    "against",
    "pairs",
    "difference",
    "t",
    "p",
    "p_corrected",
    *Point.model_fields,
}


@dataclass(frozen=True)
class Findings:
    design: Design
    base: Variation
    variations: Sequence[Variation]
    photos: Photos
    trials: Sequence[Trial]
    test_photos: int
    """In the first repeat."""

    @property
    def phantoms(self) -> bool:
        return any(map(is_phantom, self.photos.everything))

    @cached_property
    def series(self) -> dict[Cell, Series]:
        return series_of(self.trials)

    @cached_property
    def tests(self) -> list[PairedTest]:
        others = len(self.photos.everything) - self.test_photos
        return paired_tests(self.design, self.series, self.test_photos / others)

    @property
    def factors(self) -> list[str]:
        return list(self.trials[0].levels)

    def summary(self) -> list[Row]:
        return [
            {**self._about(cell), **dict(zip(("mean", "sd"), mean_and_spread(scores), strict=True))}
            | {"repeats": len(scores)}
            for cell, scores in self.series.items()
        ]

    def tables(self) -> dict[str, list[Row]]:
        """By file name, without the empty ones."""
        tables = {
            "summary": self.summary(),
            "trials": [row for trial in self.trials for row in self._scores(trial)],
            "tests": [
                self._about(test.cell)
                | {"factor": test.factor, "against": test.reference}
                | {name: getattr(test, name) for name in ("pairs", "difference", "t", "p", "p_corrected")}
                for test in self.tests
            ],
            "curves": [self._repeat(t) | point.model_dump() for t in self.trials for point in t.points],
        }
        return {name: rows for name, rows in tables.items() if rows}

    def _scores(self, trial: Trial) -> list[Row]:
        return [
            self._repeat(trial)
            | {"scored_on": scored_on, "task": task, "measure": measure, "value": value}
            | {"training_passes": trial.passes.get(task)}
            | ({"kept": trial.kept} if self.design.search else {})
            for scored_on, tasks in trial.scores.items()
            for task, measures in tasks.items()
            for measure, value in measures.items()
        ]

    def _repeat(self, trial: Trial) -> Row:
        return {**self._levels(list(trial.levels.values())), "seed": trial.seed, "fold": trial.fold}

    def _about(self, cell: Cell) -> Row:
        return self._levels(cell.levels) | {
            "scored_on": cell.scored_on,
            "task": cell.task,
            "measure": cell.measure,
        }

    def _levels(self, levels: Sequence[str]) -> Row:
        """A factor that is named like one of the table's own columns must not replace it."""
        names = [f"{name} (factor)" if name in _COLUMNS else name for name in self.factors]
        return dict(zip(names, levels, strict=True))
