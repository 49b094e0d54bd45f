"""Small studies and data folders for tests of whole runs."""

import csv
import shutil

import tomli_w

from burnfed.shared.study.files import read_table


def study_file(folder, quick_study, tasks=("depth",), **tables):
    file = folder / "study-of-the-test.toml"
    file.write_text(tomli_w.dumps({**read_table(quick_study), "tasks": tasks, **tables}))
    return file


def read_rows(file):
    with file.open(encoding="utf-8-sig", newline="") as lines:
        return list(csv.DictReader(lines))


def burn_rows(phantoms):
    """One photo of each patient."""
    rows = read_rows(phantoms / "labels.csv")
    return list({row["patient"]: row for row in rows if row["role"] == "burn"}.values())


def data_folder(folder, phantoms, rows):
    """Some of the phantoms' photos, with these labels and no masks."""
    (folder / "images").mkdir(parents=True)
    for row in rows:
        shutil.copy(phantoms / "images" / row["image"], folder / "images")
    with (folder / "labels.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, ["image", "depth", "patient", "site"], extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return folder


def model_files(run):
    files = {file.name: file.read_bytes() for file in (run / "model").iterdir()}
    assert len(files) > 1
    return files
