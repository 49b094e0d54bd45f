"""Train a study on sites that exist only as folders on this machine."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from burnfed.client.home import Home, SiteSettings
from burnfed.client.snapshot import save_snapshot
from burnfed.server.checkpoint import Checkpoint
from burnfed.server.federation import Federation
from burnfed.server.history import History
from burnfed.server.link import Link
from burnfed.server.stages import train_study
from burnfed.shared.bundle.contents import Bundle
from burnfed.shared.data.sample import Sample
from burnfed.shared.study.settings import Study
from burnfed.simulation.local_engine import run_locally

Sites = Mapping[str, Sequence[Sample]]


def train_on(sites: Sites, study: Study, study_id: str, folder: Path) -> tuple[Bundle, History]:
    """`folder` holds the sites' folders and the checkpoint, so the same call resumes."""
    homes = {name: folder.absolute() / "sites" / name for name in sites}
    for name, samples in sites.items():
        home = Home(homes[name])
        home.save_settings(SiteSettings(name=name, simulated=True))
        save_snapshot(samples, home.study_folder(study_id))
    checkpoint = Checkpoint(folder)

    def job(link: Link) -> None:
        train_study(Federation(link, study, study_id), checkpoint)

    run_locally(job, homes)
    assert checkpoint.model is not None
    return checkpoint.model, checkpoint.history
