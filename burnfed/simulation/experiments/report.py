"""An experiment's one page: how it was run, and each task's table, tests and figures."""

from collections import Counter

import numpy as np

from burnfed.server.report import wording
from burnfed.server.report.page import Figure, Section, Table, render_page
from burnfed.shared.study.labels import is_phantom
from burnfed.simulation.experiments.figures import curve_figures, scores_figure
from burnfed.simulation.experiments.findings import Findings
from burnfed.simulation.experiments.statistics import Cell, mean_and_spread
from burnfed.simulation.experiments.trials import MEASURES

_NO_VALUE = "–"


def render_report(findings: Findings) -> tuple[str, list[Figure]]:
    photos = [*findings.photos.to_deal, *findings.photos.set_aside]
    phantoms = any(map(is_phantom, photos))
    tasks = [task for task in MEASURES if any(cell.task == task for cell in findings.series)]
    sections = [_results(findings, task, "phantoms" if phantoms else "") for task in tasks]
    notices = ["These figures come from rendered phantoms, and say nothing about real burns."] * phantoms
    if skipped := findings.photos.skipped:
        notices.append(f"{len(skipped)} files could not be read, and were left out. metrics.json lists them.")
    subtitle = (
        f"Study {findings.base.study.name}, on {len(photos):,} photos of "
        f"{len({sample.group for sample in photos}):,} patients. {len(findings.trials):,} trials."
    )
    page = render_page(findings.design.title, subtitle, notices, [_method(findings), *sections])
    return page, [figure for section in sections for figure in section.figures]


def _method(findings: Findings) -> Section:
    design, setup, first = findings.design, findings.base.setup, findings.base.study.seed
    seeds = f"Seeds {first} to {first + design.seeds - 1}" if design.seeds > 1 else f"Seed {first}"
    if design.folds == "sites":
        tested = "Each site in turn is left out, and all its photos test the others' model"
    elif design.folds > 1:
        tested = f"Each seed deals whole patients into {design.folds} folds, and each fold tests once"
    elif setup.test:
        tested = "Every seed tests on the same test data"
    else:
        tested = "Each seed draws its own test patients, unless the data names them"
    text = [
        design.question,
        f"{seeds}. {tested}. A repeat is one fold of one seed: within it, every variation is tested on "
        f"the same patients. Unless a level says otherwise, the split is {setup.how_split}"
        + (f", over {setup.sites} sites." if setup.sites else "."),
    ]
    if design.at_home:
        text.append(
            "At home, each test photo is scored by the model of its own site. At the other sites, it is "
            "scored by each of their models. A model that all sites share gives the same figure in both."
        )
    if design.search:
        text.append(
            "Each repeat searches by itself, on its validation patients: a stage tries the levels of one "
            "factor, and the next starts from the best. Only the result is scored on the test patients. The "
            "validation scores chose it, and so are optimistic."
        )
    return Section("Method", [paragraph for paragraph in text if paragraph])


def _results(findings: Findings, task: str, stamp: str) -> Section:
    main = {
        c: scores for c, scores in findings.series.items() if (c.task, c.measure) == (task, MEASURES[task][0])
    }
    text = []
    if lacking := sum(task in trial.untrained for trial in findings.trials):
        text.append(
            f"In {lacking} of {len(findings.trials)} trials, a model had too few labels for this task. A "
            "site that trains alone then outlines nothing, or names its commonest depth, and is scored on "
            "that. Any other such trial has no score."
        )
    figures = [scores_figure(main, stamp)] if main else []
    figures += curve_figures(findings.trials, task, stamp)
    return Section(wording.SUBJECTS[task], text, [_means(findings, task), *_tests(findings, task)], figures)


def _means(findings: Findings, task: str) -> Table:
    cells = [cell for cell in findings.series if cell.task == task]
    measures = [name for name in MEASURES[task] if any(cell.measure == name for cell in cells)]
    budgeted = any(task in trial.passes for trial in findings.trials)
    kept = Counter(tuple(trial.levels.values()) for trial in findings.trials if trial.kept)
    rows = []
    for levels, scored_on in dict.fromkeys((cell.levels, cell.scored_on) for cell in cells):
        series = [findings.series.get(Cell(levels, scored_on, task, name), {}) for name in measures]
        passes = [t.passes.get(task, 0) for t in findings.trials if tuple(t.levels.values()) == levels]
        rows.append(
            [", ".join(levels) or "The study", scored_on]
            + [
                _mean_text(name, *mean_and_spread(s)) if s else _NO_VALUE
                for name, s in zip(measures, series, strict=True)
            ]
            + [max(map(len, series))]
            + [f"{np.mean(passes):,.0f}"] * budgeted
            + [kept[levels] if scored_on == "validation" else _NO_VALUE] * findings.design.search
        )
    header = [_heading(findings), "Scored on", *(wording.MEASURES[name][0] for name in measures), "Repeats"]
    header += ["Passes"] * budgeted + ["Times kept"] * findings.design.search
    budget = " Passes are the training budget: photos put through the network, at all sites."
    return Table("Mean ± SD over the repeats." + budget * budgeted, header, rows)


def _tests(findings: Findings, task: str) -> list[Table]:
    tests = [test for test in findings.tests if test.cell.task == task]
    name, form = wording.MEASURES[MEASURES[task][0]]
    rows = [
        [
            ", ".join(test.cell.levels),
            test.reference,
            test.cell.scored_on,
            format(test.difference, "+z" + form),
            test.pairs,
            _NO_VALUE if test.t is None else f"{test.t:z.2f}",
            *map(_p_text, (test.p, test.p_corrected)),
        ]
        for test in tests
    ]
    caption = (
        f"{name}: two-sided paired t-tests. A pair is two variations' scores in one repeat, so on the same "
        "test patients. Repeats share training photos, which makes the plain p too small; the corrected one "
        "(Nadeau and Bengio) allows for that. Neither allows for the number of tests."
    )
    header = [_heading(findings), "Against", "Scored on", "Difference", "Pairs", "t", "p", "Corrected p"]
    return [Table(caption, header, rows)] if rows else []


def _heading(findings: Findings) -> str:
    text = ", ".join(findings.factors) or "variation"
    return text[0].upper() + text[1:]


def _mean_text(measure: str, mean: float, sd: float | None) -> str:
    form = wording.MEASURES[measure][1]
    return format(mean, form) + ("" if sd is None else f"\n± {sd:{form.lstrip('+z')}}")


def _p_text(p: float | None) -> str:
    return _NO_VALUE if p is None else "< 0.001" if p < 0.001 else f"{p:.3f}"
