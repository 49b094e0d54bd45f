"""The same U-Net for the same rounds, as a whole job."""

from rows.jobs import HAS_BFLOAT16, Contest, dice_of, same_training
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
    ours, peers = [], {precision: [] for precision in jobs}
    for _ in range(options.repeats(2)):
        cost, model = contest.ours()
        ours.append(cost.wall_s)
        for precision, job in jobs.items():
            peers[precision].append(contest.flower(job))
    our_dice = dice_of(model, contest.test)
    for precision, runs in peers.items():
        yield Line(
            work=f"The same U-Net, whole job, beside {precision}",
            unit="s",
            ours=Figure(values=ours),
            peers={"Flower on Ray": Figure(values=[cost.wall_s for cost, _ in runs])},
            times_better=2 if HAS_BFLOAT16 and precision == "float32" else 1,
            note=f"ResNet-18 at {size} px, {rounds} round(s), {sum(map(len, job.sites))} burns at 4 sites. "
            f"Start-up counts, and weighs more than in a long job. Dice on {len(contest.test)} test photos: "
            f"burnfed {our_dice:.3f}, Flower {runs[-1][1]:.3f}.",
        )
