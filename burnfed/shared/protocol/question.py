"""The base of everything that a coordinator can ask a site."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from burnfed.shared.records import Record
from burnfed.shared.tasks import Task
from burnfed.shared.terms import Layout, Term


class Question(Record):
    """A subclass has its own `kind: Literal[...]`. Both ends derive the answer's layout from it."""

    kind: str

    @property
    def topic(self) -> str:
        """The labels that the answer draws on. A site that has none sits out the whole topic."""
        return self.kind

    @property
    def labels_used(self) -> tuple[Task, ...]:
        """A site answers only if its policy lets it take part in each of these tasks."""
        return ()

    def layout(self) -> Layout:
        raise NotImplementedError


@dataclass(frozen=True)
class Sum:
    """The sites' answers added up, and who gave one. `values` is all zeros when every site sat out."""

    values: dict[str, np.ndarray]
    sites: tuple[str, ...]
    terms: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)
    """Each site's own values, only where they were asked for singly."""

    def __getitem__(self, name: str) -> np.ndarray:
        return self.values[name]


def no_sum(question: Question) -> Sum:
    """The sum over no sites."""
    return Sum(Term.zero(question.layout(), 1).values(), ())


Ask = Callable[[Question], Sum]
