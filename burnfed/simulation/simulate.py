"""The main job: split data into virtual hospitals, train together, evaluate centrally, and report."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

from burnfed.server.evaluation import Evaluation, evaluate_samples
from burnfed.server.results import Results, write_results
from burnfed.server.run import Run, open_run
from burnfed.shared.bundle.contents import Bundle
from burnfed.shared.bundle.model import Model
from burnfed.shared.data.table import format_table
from burnfed.shared.features.cache import Cache
from burnfed.shared.features.warming import warm_cache
from burnfed.shared.files import write_atomically
from burnfed.shared.progress import log
from burnfed.shared.study.files import load_study, vary
from burnfed.shared.study.labels import is_used, part_in
from burnfed.shared.study.settings import Study
from burnfed.simulation.cohort import Cohort, gather
from burnfed.simulation.comparison import compare_with_alone_and_pooled
from burnfed.simulation.phantoms.folder import write_phantoms
from burnfed.simulation.setup import Setup, load_setup
from burnfed.simulation.splits import DEFAULT_SITES
from burnfed.simulation.virtual_sites import train_on

Folder = str | PathLike[str]

_PHANTOM_SUBGROUPS = ["geometry", "skin_tone", "site"]


def simulate(
    data: Folder | Iterable[Folder] = (),
    *,
    out: Folder,
    test: Folder | Iterable[Folder] = (),
    recipe: str | None = None,
    study: Folder | None = None,
    sites: int | None = None,
    rounds: int | None = None,
    split: str | None = None,
    engine: str | None = None,
    compare: bool | None = None,
    seed: int | None = None,
) -> dict[str, Any]:
    """Write the run folder `out`, or resume it, and return its metrics. With no `data`, use phantoms."""
    file = Path(study) if study else None
    setup = load_setup(
        file,
        data=_folders(data),
        test=_folders(test),
        sites=sites,
        split=split,
        engine=engine,
        compare=compare,
    )
    settings = _suited(load_study(recipe, file, rounds=rounds, seed=seed), setup)
    # Faults in the user's data are found before anything is written.
    cohort = (
        gather(setup.data, setup.test, settings, setup.sites, setup.split or "iid") if setup.data else None
    )
    inputs = cohort.digest() if cohort else repr((setup.phantom_cases, setup.sites, setup.split))
    tables = {"simulation": setup.model_dump(mode="json", exclude_none=True)}
    with open_run(Path(out), settings, inputs, tables) as run:
        return _run(run, settings, setup, cohort or _phantoms(run, settings, setup))


def _run(run: Run, study: Study, setup: Setup, cohort: Cohort) -> dict[str, Any]:
    _write_split(run, study, cohort)
    cache = Cache()
    if study.needs_encoder:
        warm_cache(filter(is_used, [*cohort.held, *cohort.test]), study.encoder.size, cache)
    bundle, history = train_on(cohort.sites, study, run.study_id, run.progress)
    run.save_model(bundle)
    if not cohort.test:
        log.warning(
            "No patient fell in the test part, so there are no test scores. Add data, or give --test."
        )

    def score(model: Bundle) -> Evaluation:
        return evaluate_samples(Model(model), cohort.test, cache, study.seed, study.subgroups)

    evaluation = score(bundle)
    comparison = compare_with_alone_and_pooled(cohort, study, run, score) if setup.compare else {}
    results = Results(
        bundle, evaluation, study=study, history=history, sites=cohort.sites, comparison=comparison
    )
    return write_results(run.folder, results)


def _folders(given: Folder | Iterable[Folder]) -> tuple[Folder, ...]:
    return (given,) if isinstance(given, str | PathLike) else tuple(given)


def _suited(study: Study, setup: Setup) -> Study:
    if setup.test:
        study = vary(study, {"parts": {"test_share": 0}})
    if not setup.data and not setup.test and not study.subgroups:
        study = vary(study, {"subgroups": _PHANTOM_SUBGROUPS})
    return study


def _phantoms(run: Run, study: Study, setup: Setup) -> Cohort:
    folder = run.folder.resolve() / "phantoms"
    if not folder.exists():
        write_phantoms(folder, setup.phantom_cases, study.seed, setup.sites or DEFAULT_SITES)
    return gather([folder], setup.test, study, setup.sites, setup.split or "by:site")


def _write_split(run: Run, study: Study, cohort: Cohort) -> None:
    held = {id(sample): site for site, samples in cohort.sites.items() for sample in samples}
    rows = [
        {
            "image": str(sample.path),
            "group": sample.group,
            "site": held.get(id(sample), ""),
            "part": part_in(study, sample) if id(sample) in held else "test",
            "sha256": sample.content,
        }
        for sample in [*cohort.held, *(sample for sample in cohort.test if id(sample) not in held)]
    ]
    write_atomically(run.folder / "split.csv", format_table(list(rows[0]), rows))
