"""A simulation from start to finish, with a model so small that the framework is all that shows."""

from rows.jobs import CALIBRATION, Contest, same_training
from rows.table import Figure, Line

_CNN = {"channels": "rgb", "width_px": 32, "height_px": 32, "filters": [16, 32], "dense": [32]}


def measure(options):
    rounds = 1 if options.quick else 3
    for sites in (4, 100):
        contest = Contest(
            options,
            {
                "tasks": ["depth"],
                "parts": {"validation_share": 0},
                "depth": same_training("compact-cnn", _CNN, rounds, 16, 1e-3),
                "simulation": {"data": [str(options.data("burns"))], "sites": sites},
            },
        )
        job, ours, flower, nvflare = contest.peer_job(), {True: [], False: []}, [], []
        for _ in range(options.repeats(2)):
            for calibrate, times in ours.items():
                times.append(contest.ours(calibrate)[0].wall_s)
            flower.append(contest.flower(job)[0].wall_s)
            if not (nvflare and nvflare[-1].stopped):
                # Once it has taken this much longer than Flower, it cannot be the better peer.
                cost, answers = contest.nvflare(job, flower[0] * (5 if sites == 4 else 1.5))
                nvflare.append(cost)
        note = f"{rounds} round(s) of a tiny CNN on the burns at 32 px. Only burnfed checks and reports."
        if cost.stopped:
            note += f" NVFLARE was stopped after {answers} of {sites * rounds} site-rounds."
        for calibrate, times in ours.items():
            yield Line(
                work=f"Simulation start to finish, {sites} sites, {CALIBRATION[calibrate]}",
                unit="s",
                ours=Figure(values=times),
                peers={
                    "Flower on Ray": Figure(values=flower),
                    "NVFLARE": Figure(values=[each.wall_s for each in nvflare], stopped=cost.stopped),
                },
                times_better=2,
                note=note if calibrate else "",
            )
