"""Whole commands at their usual size and at ten times that. Neither time nor memory may grow faster."""

import json

from rows.phantoms import phantoms, trained_model
from rows.processes import BURNFED, run
from rows.table import Figure, Line


def measure(options):
    usual = 4 if options.quick else 80
    folders, model = [phantoms(cases, 1) for cases in (usual, 10 * usual)], trained_model(small=True)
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
        small, large = (
            [cost(name, data, count) for _ in range(options.repeats(1 if name == "evaluate" else 2))]
            for data, count in zip(folders, photos, strict=True)
        )
        for what, unit, key in (("Time", "s", "wall_s"), ("Peak memory", "MB", "peak_mb")):
            before, after = (Figure(values=[getattr(each, key) for each in runs]) for runs in (small, large))
            in_step = Figure(values=[value * photos[1] / photos[0] for value in before.values])
            yield Line(
                work=f"{what} of `{name}`, {photos[1]:,} photos",
                unit=unit,
                ours=after,
                peers={f"in step with {before.text(unit)} for {photos[0]}": in_step},
                times_better=1,
                note="Phantoms, a cold cache and a 112 px encoder. The report and start-up count."
                * (name == "evaluate" and unit == "s"),
            )
