"""A hospital's commands."""

import typer

app = typer.Typer()
