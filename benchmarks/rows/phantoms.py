"""Phantoms, and models trained on them. They are kept until build/benchmarks/phantoms is deleted."""

import burnfed
from burnfed.simulation.phantoms.folder import write_phantoms
from rows.environments import BENCHMARKS, BUILD

_FOLDER = BUILD / "phantoms"


def phantoms(cases, seed):
    folder = _FOLDER / f"{cases}-cases-seed-{seed}"
    if not folder.exists():
        write_phantoms(folder, cases, seed)
    return folder


def trained_model(small):
    """The `fast` recipe, with a small encoder or with its own. Briefer training changes no network's cost."""
    out = _FOLDER / ("small-model" if small else "model")
    settings = {"study": BENCHMARKS.parent / "tests" / "quick-study.toml"} if small else {"rounds": 4}
    if not (out / "metrics.json").exists():
        burnfed.simulate(phantoms(48, 0), sites=3, out=out, **settings)
    return out
