"""Whole commands at their usual size and at ten times that. Neither time nor memory may grow faster."""

import json

from rows.phantoms import phantoms, trained_model
from rows.processes import BURNFED, run
from rows.table import Figure, Line


def measure(options):
    # The smallest size shows what start-up costs, which would otherwise hide any growth.
    sizes = (4, 5, 50) if options.quick else (4, 80, 800)
    folders, model = [phantoms(cases, 1) for cases in sizes], trained_model(small=True)
    photos = [len(list((folder / "images").iterdir())) for folder in folders]

    def cost(name, data, count):
        work = options.new_folder()
        arguments = {
            "check": [data, "--json"],
            "split": [data, "--out", "out"],
            "evaluate": [model, data, "--out", "out"],
        }[name]
        spent = run(["env", f"BURNFED_CACHE={work}/cache", *BURNFED, name, *arguments], work / "burnfed.log")
        if name == "split":
            assert len(list(work.glob("out/*/images/*"))) == count
        if name == "evaluate":
            assert (work / "out" / "report.html").exists()
            assert json.loads((work / "out" / "metrics.json").read_bytes())["burn"]["photos"] > count / 3
        return spent

    for name in ("check", "split", "evaluate"):
        runs = [
            [cost(name, data, count) for _ in range(options.repeats(1 if name == "evaluate" else 2))]
            for data, count in zip(folders, photos, strict=True)
        ]
        for what, unit, key in (("Time", "s", "wall_s"), ("Peak memory", "MB", "peak_mb")):
            least, usual, large = (Figure(values=[getattr(each, key) for each in size]) for size in runs)
            added = [
                f"{1000 * (figure.median - least.median) / (count - photos[0]):.3g} {unit} up to {count:,}"
                for figure, count in ((usual, photos[1]), (large, photos[2]))
            ]
            in_step = Figure(values=[value * photos[2] / photos[1] for value in usual.values])
            yield Line(
                work=f"{what} of `{name}`, {photos[2]:,} phantoms",
                unit=unit,
                ours=large,
                peers={f"in step with {usual.text(unit)} for {photos[1]}": in_step},
                times_better=1,
                note=f"Beyond start-up, 1,000 photos add {', and '.join(added)}."
                + " A cold cache, a 112 px encoder, and the report." * (name == "evaluate"),
            )
