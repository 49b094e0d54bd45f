"""metrics.json and report.html, from whatever a run or an evaluation has to tell."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from burnfed.server.evaluation import Evaluation
from burnfed.server.history import History
from burnfed.server.run import FORMAT_VERSION, METRICS_FILE
from burnfed.shared.bundle.contents import Bundle
from burnfed.shared.data.sample import Sample
from burnfed.shared.files import write_json
from burnfed.shared.scoring.counts import Counts
from burnfed.shared.scoring.scores import scores_of
from burnfed.shared.study.classes import class_names
from burnfed.shared.study.settings import Study


@dataclass(frozen=True)
class Results:
    model: Bundle
    central: Evaluation | None = None
    """On photos that the evaluator holds."""
    site_counts: Counts | None = None
    """Summed over a real federation's test patients."""
    study: Study | None = None
    history: History | None = None
    sites: Mapping[str, Sequence[Sample]] = field(default_factory=dict)
    """Known in a simulation only."""
    comparison: Mapping[str, Evaluation] = field(default_factory=dict)


def write_results(folder: Path, results: Results) -> dict[str, Any]:
    """metrics.json comes last, and marks the work as finished."""
    counts = results.site_counts or (results.central.counts if results.central else None)
    metrics = {"format_version": FORMAT_VERSION}
    metrics |= scores_of(counts, class_names(results.model.card.classes)) if counts else {}
    if results.history:
        metrics["traffic"] = asdict(results.history.traffic)
    write_json(folder / METRICS_FILE, metrics)
    return metrics
