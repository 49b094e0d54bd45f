"""Scoring a finished model on data folders, without passing off its training photos as a test."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from burnfed.server.evaluation import Standing, evaluate_samples
from burnfed.server.results import Results, write_results
from burnfed.shared.bundle.model import Model, load_model
from burnfed.shared.data.folder import scan_dataset
from burnfed.shared.data.groups import id_key
from burnfed.shared.data.problems import Problems
from burnfed.shared.data.sample import Sample
from burnfed.shared.data.table import read_table
from burnfed.shared.errors import InputError
from burnfed.shared.features.cache import Cache
from burnfed.shared.files import new_folder, require_unused
from burnfed.shared.study.files import read_table as read_study_table
from burnfed.shared.study.files import validate
from burnfed.shared.study.labels import is_labelled, is_used

Folder = str | PathLike[str]


class _Declared(BaseModel):
    """All that an evaluation needs of a study, so that one from another version does not stop it."""

    subgroups: tuple[str, ...] = ()


def evaluate(
    model: Folder | Model,
    data: Folder | Iterable[Folder],
    *,
    out: Folder,
    subgroups: Sequence[str] | None = None,
    skip_bad: bool = False,
) -> dict[str, Any]:
    """Write metrics.json and report.html into the new folder `out`, and return the metrics.

    `subgroups` are columns of the data. By default they are those of the study that trained the model.
    """
    require_unused(Path(out))
    model = model if isinstance(model, Model) else load_model(model)
    if subgroups is None and (study := _beside(model, "study.toml")):
        subgroups = validate(_Declared, read_study_table(study), study).subgroups
    scan = scan_dataset(data, skip_bad)
    offered = scan.samples
    if not _can_score(model, offered):
        folders = ", ".join(sorted({str(sample.folder) for sample in offered}))
        raise InputError(
            f"No photo in {folders} has a label for any of the model's tasks ({', '.join(model.tasks)}). "
            "Add masks/, hand/ or palm/, or a depth column in labels.csv that fits the model's classes "
            f"({', '.join(model.class_names)}). Outlines that a model drafted do not count."
        )
    labelled = list(filter(is_used, offered))
    samples, standing = _to_score(model, offered)
    seed = min((origin.seed for origin in model.card.trained_on.values()), default=0)
    with new_folder(Path(out)) as draft:
        scored = list(filter(is_used, samples))
        columns = [subgroups] if isinstance(subgroups, str) else subgroups or ()
        evaluation = evaluate_samples(model, scored, Cache(), seed, columns)
        evaluation = replace(evaluation, standing=standing, left_out=len(labelled) - len(scored))
        skipped = [(str(entry.file), entry.cause) for entry in scan.skipped]
        return write_results(draft, Results(model.bundle, evaluation, skipped_files=skipped))


def _beside(model: Model, name: str) -> Path | None:
    """A file of the run that wrote the model, whether the run's folder was given or its model/."""
    if model.folder is None:
        return None
    folders = [model.folder, *([model.folder.parent] if model.folder.name == "model" else [])]
    return next((folder / name for folder in folders if (folder / name).is_file()), None)


def _can_score(model: Model, samples: Sequence[Sample]) -> bool:
    return any(
        is_labelled(sample, task, model.card.classes) or (task == "burn" and sample.role == "hand")
        for sample in samples
        if not sample.model_made
        for task in model.tasks
    )


def _to_score(model: Model, offered: list[Sample]) -> tuple[list[Sample], Standing]:
    split = _beside(model, "split.csv")
    if split is None:
        return offered, "unchecked"
    contents, ids = _seen(split)
    # A photo is known by its content or by either id, and takes the rest of its group with it.
    known = {
        sample.group
        for sample in offered
        if sample.content in contents or ids & {id_key(sample.group), id_key(sample.patient or "")}
    }
    unseen = [sample for sample in offered if sample.group not in known]
    return (unseen, "test") if _can_score(model, unseen) else (offered, "training")


def _seen(split: Path) -> tuple[set[str], set[str]]:
    """The photos and the patients that trained or validated the model."""
    problems = Problems()
    rows = [row.cells for row in read_table(split, problems)]
    problems.refuse_if_any()
    if not rows or not {"sha256", "group", "part"} <= rows[0].keys():
        raise InputError(f"{split} lacks its rows, or its column sha256, group or part. Copy the run again.")
    seen = [row for row in rows if row["part"] != "test"]
    # A group that links several patients is named after only one of them.
    ids = {id_key(row.get(column, "")) for row in seen for column in ("group", "patient")}
    return {row["sha256"] for row in seen}, ids - {""}
