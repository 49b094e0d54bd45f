"""Commands that train in simulation and evaluate."""

from pathlib import Path
from typing import Annotated

import typer

import burnfed
from burnfed.cli import options
from burnfed.cli.summary import print_scores

app = typer.Typer()


@app.command()
def simulate(
    data: Annotated[
        list[Path] | None, typer.Argument(metavar="[DATA]...", help="Data folders. Without any, phantoms.")
    ] = None,
    *,
    out: options.RunFolder,
    test: Annotated[
        list[Path] | None,
        typer.Option(metavar="DATA", help="Test on this folder, not on 20% of the patients."),
    ] = None,
    recipe: options.Recipe = None,
    study: options.StudyFile = None,
    sites: options.Sites = None,
    rounds: options.Rounds = None,
    split: options.Split = None,
    engine: Annotated[str | None, typer.Option(metavar="NAME", help="local.")] = None,
    compare: Annotated[
        bool, typer.Option("--compare", help="Also train each site alone, and pooled.")
    ] = False,
    seed: options.Seed = None,
) -> None:
    """Train across virtual hospitals, evaluate, and write a model and a report."""
    metrics = burnfed.simulate(
        data or (),
        out=out,
        test=test or (),
        recipe=recipe,
        study=study,
        sites=sites,
        rounds=rounds,
        split=split,
        engine=engine,
        compare=compare or None,
        seed=seed,
    )
    print_scores(metrics, out)


@app.command()
def evaluate(model: options.ModelFolder, data: options.Data, out: options.Out) -> None:
    """Score a model on labelled photos, and write a report."""
    print_scores(burnfed.evaluate(model, data, out=out), out)
