"""The researcher's experiments."""

import typer

app = typer.Typer()
