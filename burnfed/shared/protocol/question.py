"""The base of everything that a coordinator can ask a site."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel, ConfigDict

from burnfed.shared.terms import Layout


class Question(BaseModel):
    """Plain data: numbers, text, arrays, and lists, dicts or models of those.

    A subclass has a unique `kind: Literal[...]`. Both ends derive the answer's layout from the question.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True)

    def layout(self) -> Layout:
        raise NotImplementedError


@dataclass(frozen=True)
class Sum:
    """The sites' answers added up, and who gave one. `values` is all zeros when every site sat out."""

    values: dict[str, np.ndarray]
    sites: tuple[str, ...]

    def __getitem__(self, name: str) -> np.ndarray:
        return self.values[name]


Ask = Callable[[Question], Sum]
