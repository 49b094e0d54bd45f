"""Scores as people read them, the same in a report and in the terminal."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

NOT_AVAILABLE = "not available"
PHANTOM_CAVEAT = "Figures are from phantoms (rendered cases), and say nothing about real patients."
MEASURES = {
    "dice": ("Dice", ".3f"),
    "dice_mean": ("Mean Dice per photo", ".3f"),
    "iou": ("IoU", ".3f"),
    "precision": ("Precision", ".3f"),
    "recall": ("Recall", ".3f"),
    "specificity": ("Specificity", ".3f"),
    "f1": ("F1", ".3f"),
    "auc": ("AUC", ".3f"),
    "accuracy": ("Accuracy", ".3f"),
    "balanced_accuracy": ("Balanced accuracy", ".3f"),
    "median_area_error": ("Median area error", ".1%"),
    "area_bias": ("Area bias", "+z.1%"),
    "rate": ("False rate", ".1%"),
    "mae": ("Mean absolute error", ".3f"),
    "bias": ("Bias", "+z.3f"),
    "sd": ("SD of errors", ".3f"),
    "median_relative_error": ("Median relative error", ".1%"),
}
"""Each one's name and number format."""
SUBJECTS = {
    "burn": "Burn outline",
    "hand": "Hand outline",
    "palm": "Palm outline",
    "depth": "Depth classifier",
    "forest": "Depth forest",
    "tbsa": "%TBSA, rule of hand",
    "tbsa_palm": "%TBSA, rule of palm",
}

Scores = dict[str, Any]


@dataclass(frozen=True)
class Estimate:
    measure: str
    value: float | None
    interval: tuple[float, float] | None
    n: int
    unit: str

    @property
    def figure(self) -> str:
        return number(self.value, self.measure)

    @property
    def span(self) -> str:
        return " to ".join(number(end, self.measure) for end in self.interval or ())

    def __str__(self) -> str:
        """The value, and on a second line its interval."""
        return f"{self.figure}\n{self.span}".strip()


def estimate(scores: Scores | None, *path: str) -> Estimate:
    """The score at `path` in some metrics, such as ("burn", "dice"), whether or not they have it."""
    held, intervals = scores or {}, (scores or {}).get("intervals", {})
    for key in path[:-1]:
        held, intervals = held.get(key, {}), intervals.get(key, {})
    unit = "case" if path[0].startswith("tbsa") else "photo"
    return Estimate(path[-1], held.get(path[-1]), intervals.get(path[-1]), held.get(f"{unit}s", 0), unit)


def headlines(scores: Scores) -> dict[str, str]:
    """The one measure that sums up each subject that was scored."""
    chosen = {}
    for key in SUBJECTS:
        measures = ("median_relative_error",) if scores.get(key, {}).get("constructed") else ("mae",)
        for measure in ("dice", "accuracy", *measures):
            if measure in scores.get(key, {}):
                chosen[key] = measure
    return chosen


def measure_name(measure: str) -> str:
    return MEASURES[measure][0]


def number(value: float | None, measure: str) -> str:
    return NOT_AVAILABLE if value is None else format(value, MEASURES[measure][1]).replace("-", "−")


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def caveats(scores: Scores) -> list[str]:
    """What a reader must know before quoting these scores."""
    said = []
    if scores["scored_on"] == "training":
        said.append(
            "Training data: these patients trained or validated the model, so the scores are not test scores "
            "and flatter it."
        )
    if scores["scored_on"] == "unchecked":
        said.append(
            "No split.csv lies beside the model, so these are test scores only if none of the patients "
            "trained or validated it."
        )
    if left_out := scores.get("left_out_photos"):
        said.append(
            f"Left out {counted(left_out, 'photo')} that trained or validated the model, or whose patient's "
            "id or other photos did."
        )
    if drafts := scores.get("model_made_photos"):
        said.append(f"Left out {counted(drafts, 'photo')} whose outlines a model drew.")
    if skipped := scores.get("skipped_files"):
        said.append(f"Skipped {counted(len(skipped), 'file')} that could not be used.")
    if not headlines(scores) and "false_rates" not in scores:
        said.append("No labelled test photo was scored, so there are no test scores.")
    budgets = defaultdict(list)
    for task, spent in scores.get("privacy", {}).items():
        budgets[spent["epsilon"], spent["delta"]].append(task)
    said += [
        f"Trained with differential privacy by patient, at epsilon {epsilon:g} and delta {delta:g} for the "
        f"whole study ({', '.join(tasks)}). Sites gave only noised counts, and no losses or scores."
        for (epsilon, delta), tasks in budgets.items()
    ]
    if scores["phantoms"]:
        said.append(PHANTOM_CAVEAT)
    said += [
        f"No scored photo has a value in the subgroup column '{column}'."
        for column in scores.get("missing_subgroups", ())
    ]
    return said
