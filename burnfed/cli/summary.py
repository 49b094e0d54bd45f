"""The few lines of results that a finished job prints."""

from pathlib import Path
from typing import Any


def print_scores(metrics: dict[str, Any], out: Path) -> None:
    for task in ("burn", "hand", "palm"):
        if scores := metrics.get(task):
            print(f"{task:<7}Dice {scores['dice']:.3f} on {scores['photos']} photos")
    for task in ("depth", "forest"):
        if scores := metrics.get(task):
            print(f"{task:<7}accuracy {scores['accuracy']:.3f} on {scores['photos']} photos")
    if (scores := metrics.get("tbsa")) and scores["cases"]:
        if scores["constructed"]:
            error = (
                f"median error {scores['median_relative_error']:.1%} on {scores['cases']} constructed cases"
            )
        else:
            error = f"mean error {scores['mae']:.3f} points on {scores['cases']} cases"
        print(f"%TBSA  {error}")
    print(f"Report: {out / 'report.html'}")
