"""Commands for a clinician."""

import typer

app = typer.Typer()
