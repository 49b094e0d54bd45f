"""How training went: learning curves, validation scores, and sites that were left out."""

from collections import defaultdict
from itertools import groupby

import numpy as np
from matplotlib.axes import Axes
from rich.filesize import decimal

from burnfed.server.report.drawing import COLOURS, DASHES, GREY, legend_above, plot, round_ticks
from burnfed.server.report.page import Figure, Section, Table
from burnfed.server.report.wording import SUBJECTS, Scores, counted, measure_name, number
from burnfed.shared.data.ordering import numbers_in_order


def training_section(metrics: Scores) -> Section:
    if "rounds" not in metrics:
        return Section("Training")
    size = {name: decimal(value) for name, value in metrics["traffic"].items()}
    text = [
        f"The sites sent {size['bytes_up']} in all, and received {size['bytes_down']}. "
        f"The most that one site sent in a round was {size['largest_round_upload_bytes']}."
    ]
    if not metrics["rounds"]:
        return Section("Training", text)
    tables = [_validation_table(metrics)]
    figures = [
        _losses(metrics, task)
        for task, entries in metrics["rounds"].items()
        if any(entry["training_loss"] is not None for entry in entries)
    ]
    if left_out := _left_out(metrics):
        header = ["Site", "Task", "Rounds finished", "Reason"]
        tables.append(Table("Sites that were left out of a round's sum.", header, left_out, numbers=False))
    else:
        text.append("No site was left out of a FedAvg round.")
    if any(best["photos"] for best in metrics["validation"].values()):
        figures.append(_validation_scores(metrics))
    return Section("Training", text, tables, figures)


def _validation_table(metrics: Scores) -> Table:
    rows = []
    for task, best in metrics["validation"].items():
        measure = "dice" if "dice" in best else "accuracy"
        score = f"{number(best[measure], measure)}\n{measure_name(measure)}"
        kept = f"{best['best_round']} of {metrics['rounds'][task][-1]['round']}"
        rows.append([SUBJECTS[task], kept, f"{best['photos']:,}", score])
    caption = (
        "Validation, not test: these patients chose the round to keep, by mean Dice per photo or, "
        "for depth, by loss. So their scores flatter the model. With no "
        "validation photos, the last round is kept."
    )
    return Table(caption, ["", "Round kept", "Validation photos", "Validation score"], rows)


def _left_out(metrics: Scores) -> list[list[str]]:
    rounds = defaultdict(list)
    for task, entries in metrics["rounds"].items():
        for entry in entries:
            for site, reason in entry["left_out"].items():
                rounds[site, task, reason].append(entry["round"])
    rows = [[site, task, _ranges(numbers), reason] for (site, task, reason), numbers in rounds.items()]
    return sorted(rows, key=lambda row: numbers_in_order(row[0]))


def _ranges(numbers: list[int]) -> str:
    runs = ([n for _, n in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return ", ".join(f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _losses(metrics: Scores, task: str) -> Figure:
    best, origin = metrics["validation"][task], metrics["model"]["trained_on"][task]

    def draw(axes: Axes) -> None:
        for index, part in enumerate(("validation", "training")):
            _draw_curve(axes, metrics["rounds"][task], f"{part}_loss", index, part)
        axes.axvline(best["best_round"], color=GREY, linewidth=0.8, linestyle=":", label="round kept")
        axes.set_ylabel("Loss")
        axes.set_ylim(bottom=0)
        _finish(axes)

    after = f", and that of the averaged model on {counted(best['photos'], 'validation photo')} after it"
    caption = (
        f"Learning curve over {counted(origin['sites'], 'site')}: the mean loss on "
        f"{counted(origin['photos'], 'training photo')} during each round{after if best['photos'] else ''}."
    )
    stamp = "phantoms" if origin["phantoms"] else ""
    return plot(f"{task}-learning-curve", SUBJECTS[task], caption, draw, stamp, 2.4)


def _validation_scores(metrics: Scores) -> Figure:
    validated = {task: best for task, best in metrics["validation"].items() if best["photos"]}

    def draw(axes: Axes) -> None:
        for index, (task, best) in enumerate(validated.items()):
            _draw_curve(axes, metrics["rounds"][task], "validation_score", index, task)
            if (score := best.get("dice", best.get("accuracy"))) is not None:
                axes.plot(best["best_round"], score, "o", color=COLOURS[index], markersize=5)
        axes.set(ylabel="Dice, or accuracy for depth", ylim=(0, 1.03))
        _finish(axes)

    photos = ", ".join(f"{task} {best['photos']:,}" for task, best in validated.items())
    caption = f"Validation scores after each round (photos: {photos}). Dots mark the rounds kept."
    phantoms = any(metrics["model"]["trained_on"][task]["phantoms"] for task in validated)
    return plot("validation-scores", "Validation scores", caption, draw, "phantoms" if phantoms else "", 2.4)


def _draw_curve(axes: Axes, entries: list[Scores], key: str, index: int, label: str) -> None:
    values = np.array([entry[key] for entry in entries], float)
    if known := np.isfinite(values).sum():
        rounds, marker = [entry["round"] for entry in entries], "." if known == 1 else ""
        axes.plot(rounds, values, linestyle=DASHES[index], marker=marker, color=COLOURS[index], label=label)


def _finish(axes: Axes) -> None:
    axes.set_xlabel("FedAvg round")
    round_ticks(axes, 7, whole=True)
    legend_above(axes)
