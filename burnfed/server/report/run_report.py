"""report.html of a run or an evaluation: a view of its metrics, with pictures of the evaluator's photos."""

from burnfed.server.evaluation import Evaluation
from burnfed.server.report.basis import Basis
from burnfed.server.report.depth import depth_section, feature_section
from burnfed.server.report.groups import comparison_section, personalised_section, subgroup_section
from burnfed.server.report.holdings import holdings_section
from burnfed.server.report.outlines import outline_section
from burnfed.server.report.page import Section, Table, render_page
from burnfed.server.report.tbsa import tbsa_section
from burnfed.server.report.training import training_section
from burnfed.server.report.wording import (
    SUBJECTS,
    Scores,
    caveats,
    counted,
    estimate,
    headlines,
    measure_name,
)
from burnfed.shared.bundle.contents import Bundle
from burnfed.shared.scoring.counts import Counts
from burnfed.shared.scoring.intervals import RESAMPLES
from burnfed.shared.study.labels import is_phantom


def render_run_report(
    metrics: Scores, bundle: Bundle, central: Evaluation | None, site_counts: Counts | None
) -> str:
    bases = [] if site_counts is None else [Basis(metrics, site_counts)]
    if central and central.outcomes:
        bases.append(Basis(metrics.get("central", metrics), central.counts, central, bool(bases)))
    sections = [_summary(metrics, bases)]
    for basis in bases:
        sections += [outline_section(basis, bundle), depth_section(basis), tbsa_section(basis)]
        sections.append(subgroup_section(basis))
    if bases:
        sections.append(comparison_section(bases[-1], metrics.get("comparison", {})))
    sections += [
        personalised_section(metrics),
        feature_section(metrics),
        training_section(metrics),
        holdings_section(metrics),
    ]
    study = metrics.get("study", {})
    title = ("Study" if "rounds" in metrics else "Evaluation") + (f": {study['name']}" if study else "")
    facts = [f"Model {metrics['model']['sha256'][:12]}"]
    facts += [f"seed {study['seed']}"] if study else []
    facts += [f"ethics reference {study['ethics']}"] if study.get("ethics") else []
    return render_page(title, ", ".join(facts) + ".", _notices(metrics, bases), sections)


def _notices(metrics: Scores, bases: list[Basis]) -> list[str]:
    notices = caveats(metrics)
    if "central" in metrics:
        notices += [f"On the coordinator's photos: {caveat}" for caveat in caveats(metrics["central"])]
    if not metrics["phantoms"] and any(o["phantoms"] for o in metrics["model"]["trained_on"].values()):
        notices.append("The model was trained on phantoms (rendered cases).")
    pictured = (
        photo.sample
        for basis in bases
        for photo in (basis.evaluation.outcomes if basis.evaluation else ())
        if any(outline.true for outline in photo.outlines.values())
    )
    if not all(map(is_phantom, pictured)):
        notices.append("This file shows some of the evaluated photos. Share it only as you would share them.")
    return notices


def _summary(metrics: Scores, bases: list[Basis]) -> Section:
    text = [f"Not trained: {task} ({why.rstrip('.')})." for task, why in metrics.get("skipped", {}).items()]
    scored = {key for basis in bases for key in headlines(basis.scores)}
    if scored and (unscored := [task for task in metrics["model"]["trained_on"] if task not in scored]):
        text.append(f"Not scored, for want of labelled test photos: {', '.join(unscored)}.")
    return Section("Summary", text, [_headline_table(basis) for basis in bases if headlines(basis.scores)])


def _headline_table(basis: Basis) -> Table:
    rows = []
    for key, measure in headlines(basis.scores).items():
        score = estimate(basis.scores, key, measure)
        name = measure_name(measure) + (", in points" if measure == "mae" else "")
        kind = "\nconstructed" if basis.scores[key].get("constructed") else ""
        rows.append([f"{SUBJECTS[key]}\n{name}", score, counted(score.n, score.unit) + kind])
    if basis.evaluation is None:
        caption = (
            "Scores on the sites' test patients, from counts summed over the sites. No record of a single "
            "photo or patient left a site, so these have no pictures, subgroups or intervals."
        )
        return Table(caption, ["", "Score", "Scored on"], rows)
    caption = (
        f"{basis.titled('Main scores')}: {basis.amount(basis.scores['photos'])} of "
        f"{counted(basis.scores['patients'], 'patient')}. Intervals are percentiles of {RESAMPLES:,} "
        "resamples of the patients, and leave out the variation between training runs. There is none where "
        "the patients are too few, or all score alike."
    )
    return Table(caption, ["", "Score\n95% interval", "Scored on"], rows)
