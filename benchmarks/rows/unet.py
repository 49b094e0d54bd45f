"""The same U-Net for the same rounds, as a whole job."""

from rows.jobs import CALIBRATION, HAS_BFLOAT16, Contest, dice_of, same_training
from rows.table import Figure, Line


def measure(options):
    size, rounds = (64, 1) if options.quick else (192, 3)
    unet = {"backbone": "resnet18", "size": size, "augmentation": {"flip": True}}
    contest = Contest(
        options,
        {
            "tasks": ["burn"],
            "parts": {"validation_share": 0},
            "burn": same_training("unet", unet, rounds, 4, 3e-4),
            "simulation": {"data": [str(options.data("burns"))], "sites": 4},
        },
    )
    jobs = {"float32": contest.peer_job(bfloat16=False)}
    if HAS_BFLOAT16:
        jobs["bfloat16 autocast"] = contest.peer_job()
    ours, peers = {True: [], False: []}, {precision: [] for precision in jobs}
    for _ in range(options.repeats(2)):
        for calibrate, times in ours.items():
            cost, model = contest.ours(calibrate)
            times.append(cost.wall_s)
        for precision, job in jobs.items():
            peers[precision].append(contest.flower(job))
    scores = "".join(f", Flower in {precision} {runs[-1][1]:.3f}" for precision, runs in peers.items())
    note = (
        f"ResNet-18 at {size} px from the same weights, {rounds} round(s), {sum(map(len, job.sites))} burns "
        f"at 4 sites. Start-up counts, and weighs more than in a long job. Dice on {len(contest.test)} test "
        f"photos: burnfed {dice_of(model, contest.test):.3f}{scores}."
    )
    for precision, runs in peers.items():
        for calibrate, times in ours.items():
            yield Line(
                work=f"The same U-Net, whole job, {CALIBRATION[calibrate]}, beside {precision}",
                unit="s",
                ours=Figure(values=times),
                peers={"Flower on Ray": Figure(values=[cost.wall_s for cost, _ in runs])},
                times_better=2 if HAS_BFLOAT16 and precision == "float32" else 1,
                note=note if calibrate and precision == "float32" else "",
            )
