"""Learning curves as TensorBoard's files, if that extra is installed. Nothing is sent anywhere."""

import re
import shutil
from importlib.util import find_spec
from pathlib import Path

from burnfed.shared.seeds import derive_seed
from burnfed.simulation.experiments.trials import Trial

_CURVES = ("training_loss", "validation_loss", "validation_score")


def write_curves(folder: Path, trial: Trial) -> None:
    if not trial.points or find_spec("tensorboard") is None:
        return
    from torch.utils.tensorboard import SummaryWriter

    # The number keeps apart levels that differ only in letters that a file name cannot hold.
    name = (
        re.sub(r"[^\w.]+", "-", " ".join(trial.levels.values()), flags=re.ASCII)[:80].strip("-.") or "study"
    )
    run = folder / f"{name}-{derive_seed(trial.levels) % 16**6:06x}" / f"seed-{trial.seed}-fold-{trial.fold}"
    shutil.rmtree(run, ignore_errors=True)  # A resumed experiment would draw each curve twice.
    alone = len({point.model for point in trial.points}) > 1
    with SummaryWriter(str(run), max_queue=len(_CURVES) * len(trial.points) + 1) as writer:
        for point in trial.points:
            for curve in _CURVES:
                if (value := getattr(point, curve)) is not None:
                    tag = f"{point.task}/{curve}" + (f"/{point.model}" if alone else "")
                    writer.add_scalar(tag, value, point.round)
