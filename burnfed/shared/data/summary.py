"""What `burnfed check` tells of a data set, and the table that it offers to fill in."""

import os
from collections import Counter
from typing import Any

from burnfed.shared.data.depths import DEPTHS
from burnfed.shared.data.folder import Scan
from burnfed.shared.data.groups import id_key
from burnfed.shared.data.sample import Sample
from burnfed.shared.data.table import format_table
from burnfed.shared.tasks import OUTLINE_TASKS


def summarise(scan: Scan) -> dict[str, Any]:
    """Counts are of the photos that no problem touches."""
    samples = scan.samples
    sizes = sorted((sample.size for sample in samples), key=lambda size: size[0] * size[1])
    depths = Counter(sample.depth for sample in samples)
    return {
        "photos": len(samples),
        "groups": len({sample.group for sample in samples}),
        "with_patient": sum(sample.patient is not None for sample in samples),
        "outlines": {task: sum(task in sample.masks for sample in samples) for task in OUTLINE_TASKS},
        "depths": {depth: depths[depth] for depth in DEPTHS if depths[depth]},
        "reference_hands": sum(sample.role == "hand" for sample in samples),
        "unlabelled": sum(not (s.masks or s.depth or s.role == "hand") for s in samples),
        "drafts_unconfirmed": len(scan.drafts),
        "drafts_confirmed": sum(sample.model_made for sample in samples),
        "parts": dict(sorted(Counter(sample.part for sample in samples if sample.part).items())),
        "smallest_and_largest": [{"width": w, "height": h} for h, w in sizes[:1] + sizes[-1:]],
        "problems": [
            {"file": str(p.file), "message": p.text, "photos": list(map(str, p.photos))}
            for p in scan.problems
        ],
        "notices": [
            {"message": text, "files": sorted(map(str, files))}
            for text, files in sorted(scan.problems.notices.items())
        ],
    }


def describe(scan: Scan) -> str:
    summary = summarise(scan)
    rows = {
        "Photos": f"{summary['photos']}, of which {summary['unlabelled']} have no label",
        "Groups": f"{summary['groups']}; {summary['with_patient']} photos have a patient id",
        "Size": " to ".join(f"{size['width']}×{size['height']}" for size in summary["smallest_and_largest"]),
        "Outlines": _counts(summary["outlines"]),
        "Depths": _counts(summary["depths"]),
        "Reference hands": summary["reference_hands"],
        "Supplied split": _counts(summary["parts"]),
        "Drafts": _counts({state: summary[f"drafts_{state}"] for state in ("unconfirmed", "confirmed")}),
    }
    lines = [f"{title:<16}{text}" for title, text in rows.items() if text]
    if notices := scan.problems.notice_lines():
        lines += ["", "Notices:", *(f"- {line}" for line in notices)]
    problems = [f"- {problem['message']}" for problem in summary["problems"]]
    lines += ["", f"Problems ({len(problems)}), whose photos are not counted above:"] if problems else [""]
    return "\n".join(lines + (problems or ["No problems."]))


def labels_template(scan: Scan) -> bytes:
    """A row for each photo, with all that is known of it, so that it can replace the folder's table."""
    rows = list(map(_template_row, scan.samples))
    names = ["image", "depth", "patient", "case", "role", "distance_cm", "tbsa"]
    return format_table(list(dict.fromkeys([*names, *(name for row in rows for name in row)])), rows)


def _template_row(sample: Sample) -> dict[str, str]:
    row = dict(sample.columns)
    # A group's name is worked out on each reading. It is worth keeping where it links a patient to others.
    if not sample.patient or id_key(sample.patient) == id_key(sample.group):
        del row["group"]
    folder = os.path.normpath(sample.folder)
    inside = sample.path.is_relative_to(folder)
    image = sample.path.relative_to(folder).as_posix() if inside else sample.name
    # A role assumed for an unlabelled photo could contradict the labels that the user is about to add.
    role = sample.role if sample.masks or sample.role == "hand" else ""
    return row | {"image": image, "patient": sample.patient or "", "role": role}


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.items() if count)
