"""Which patients test, repeat by repeat. It never depends on the variation, so that results can be paired."""

from dataclasses import replace
from typing import Literal

from burnfed.shared.errors import InputError
from burnfed.shared.seeds import derive_seed
from burnfed.shared.study.settings import Study
from burnfed.simulation.cohort import Cohort, Photos, deal
from burnfed.simulation.faults import mislabel
from burnfed.simulation.setup import Setup
from burnfed.simulation.splits import split_sites

Folds = int | Literal["sites"]


def count_folds(photos: Photos, study: Study, setup: Setup, folds: Folds) -> int:
    if folds == "sites":
        folds = len(split_sites(photos.to_deal, setup.sites, setup.how_split, study.seed))
        if folds < 2:
            raise InputError("There is only one site, so none can be left out. Raise --sites.")
    elif folds > (patients := len({sample.group for sample in photos.to_deal})):
        raise InputError(f"{folds} folds need {folds} patients, and the data has {patients}. Lower --folds.")
    return folds


def cohort_of(photos: Photos, study: Study, setup: Setup, folds: Folds, fold: int) -> Cohort:
    """`fold` counts from 1. With folds, the study has no test share, and a supplied split is set aside."""
    if folds == 1:
        return deal(photos, study, setup)
    samples = [replace(sample, part=None) for sample in photos.to_deal]
    if folds == "sites":
        sites = split_sites(samples, setup.sites, setup.how_split, study.seed)
        left_out = sites.pop(list(sites)[fold - 1])
        return Cohort(mislabel(sites, study, setup.faults), left_out)
    # An even deal of whole patients is a grouped, stratified fold.
    dealt = list(split_sites(samples, folds, "iid", derive_seed("folds", study.seed)).values())
    tested = {sample.group for sample in dealt[fold - 1]}
    marked = [replace(sample, part="test") if sample.group in tested else sample for sample in samples]
    return deal(replace(photos, to_deal=marked), study, setup)
