"""One set of scores, with the words that tell a reader whose photos they are from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes

from burnfed.server.evaluation import Evaluation
from burnfed.server.report.drawing import plot
from burnfed.server.report.page import Figure, Table
from burnfed.server.report.wording import Scores, counted, estimate, measure_name
from burnfed.shared.scoring.counts import Counts

_KINDS = {"test": "test ", "sites": "test ", "training": "training ", "unchecked": ""}


@dataclass(frozen=True)
class Basis:
    scores: Scores
    counts: Counts
    evaluation: Evaluation | None = None
    """None where the photos are at the sites."""
    beside_sites: bool = False

    def titled(self, title: str) -> str:
        return f"{title}, on the coordinator's photos" if self.beside_sites else title

    def amount(self, n: int, unit: str = "photo") -> str:
        """Such as "45 phantom test photos"."""
        return counted(n, self.kind + unit) + ("" if self.evaluation else " at the sites")

    @property
    def kind(self) -> str:
        return ("phantom " if self.scores["phantoms"] else "") + _KINDS[self.scores["scored_on"]]

    @property
    def stamp(self) -> str:
        marks = {"phantoms": self.scores["phantoms"], "training data": self.scores["scored_on"] == "training"}
        return ", ".join(mark for mark, applies in marks.items() if applies)

    @property
    def interval_note(self) -> str:
        return " Small figures: 95% bootstrap intervals, by patient." if self.scores.get("intervals") else ""

    def file_name(self, name: str) -> str:
        return f"central-{name}" if self.beside_sites else name

    def plot(
        self, name: str, title: str, caption: str, draw: Callable[[Axes], object], height_in: float = 2.7
    ) -> Figure:
        return plot(self.file_name(name), title, caption, draw, self.stamp, height_in)

    def table(
        self, caption: str, corner: str, rows: Mapping[str, Sequence[str]], measures: Sequence[str]
    ) -> Table:
        """A row for each path into the scores, and a column for each measure."""
        cells = [
            [label, f"{estimate(self.scores, *path, measures[0]).n:,}"]
            + [estimate(self.scores, *path, measure) for measure in measures]
            for label, path in rows.items()
        ]
        unit = estimate(self.scores, *next(iter(rows.values())), measures[0]).unit
        caption += f" n: {self.kind}{unit}s.{self.interval_note}"
        return Table(caption, [corner, "n", *map(measure_name, measures)], cells)
