"""What federating gains and costs: the same study at each site alone, and on all photos pooled."""

from collections.abc import Callable

from burnfed.server.evaluation import Evaluation
from burnfed.server.run import Run
from burnfed.server.stages import NothingToTrain
from burnfed.shared.bundle.contents import Bundle
from burnfed.shared.progress import log
from burnfed.shared.study.settings import Study
from burnfed.simulation.cohort import Cohort
from burnfed.simulation.local_engine import Engine
from burnfed.simulation.virtual_sites import train_on


def compare_with_alone_and_pooled(
    cohort: Cohort, study: Study, run: Run, engine: Engine, score: Callable[[Bundle], Evaluation]
) -> dict[str, Evaluation]:
    """Each is a federation of one site, scored on the same test photos. Keyed "pooled", and by site."""
    evaluations = {}
    for name, samples in {"pooled": cohort.held, **cohort.sites}.items():
        log.info("Comparing: %s.", name if name == "pooled" else f"{name} alone")
        folder = run.progress / "comparison" / name
        try:
            bundle, _ = train_on({name: samples}, study, run.study_id, folder, engine=engine, calibrate=False)
        except NothingToTrain:
            log.info("%s can train nothing alone.", name)
            continue
        evaluations[name] = score(bundle)
    return evaluations
