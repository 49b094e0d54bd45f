"""The privacy that a site has spent, over all studies. A charge is on disk before any work, and is final."""

from pathlib import Path

from burnfed.client.home import Home
from burnfed.client.policy import Budget
from burnfed.client.refusal import Refusal
from burnfed.shared.accounting import Release, epsilon
from burnfed.shared.files import write_json
from burnfed.shared.running import read_stored


def spent_epsilon(home: Home, delta: float) -> float:
    return epsilon(_charges(home), delta)


def require_room(home: Home, budget: Budget | None, releases: list[Release]) -> None:
    if budget and (after := epsilon([*_charges(home), *releases], budget.delta)) > budget.epsilon:
        raise Refusal(
            "budget", f"It would bring epsilon to {after:.2f}, and the budget is {budget.epsilon:g}."
        )


def charge(home: Home, budget: Budget | None, release: Release) -> None:
    """Recorded even with no budget, so that one set later starts from the truth."""
    require_room(home, budget, [release])
    charges = _charges(home)
    if charges and charges[-1][:2] == release[:2]:
        release = release._replace(steps=charges.pop().steps + release.steps)
    write_json(_file(home), [entry._asdict() for entry in [*charges, release]])


def _charges(home: Home) -> list[Release]:
    return read_stored(list[Release], _file(home)) or []


def _file(home: Home) -> Path:
    return home.folder / "budget.json"
