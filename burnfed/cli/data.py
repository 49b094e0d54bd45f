"""Commands that make data folders."""

from typing import Annotated

import typer

from burnfed.cli import options

app = typer.Typer()


@app.command("split")
def split_data(
    data: options.Data,
    out: options.Out,
    sites: options.Sites = None,
    split: options.Split = None,
    seed: options.Seed = None,
) -> None:
    """Write virtual hospitals as data folders, as `simulate` would split them."""
    from burnfed.shared.data.folder import read_dataset
    from burnfed.shared.files import require_unused
    from burnfed.simulation.site_folders import write_sites
    from burnfed.simulation.splits import split_sites

    require_unused(out)
    held = split_sites(read_dataset(data), sites, split or "iid", seed or 0)
    write_sites(held, out)
    for name, samples in held.items():
        print(f"{out / name}: {len(samples)} photos of {len({sample.group for sample in samples})} patients")


@app.command()
def phantoms(
    cases: Annotated[int, typer.Option(metavar="N", min=1, max=100_000, help="How many patients.")],
    out: options.Out,
    seed: options.Seed = None,
) -> None:
    """Render patients whose masks, depth and burn area are known exactly."""
    from burnfed.simulation.phantoms.folder import write_phantoms

    write_phantoms(out, cases, seed or 0)
    print(f"{out}: {cases} phantom cases")
