"""Which sites each question was summed over.

Two opened sums of one question over different sites would give a site's term away by subtraction. So the
first set is put on disk before any share leaves, and no other set is ever helped with.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from burnfed.client.home import Home
from burnfed.client.refusal import Refusal
from burnfed.shared.files import write_json
from burnfed.shared.protocol.messages import Request
from burnfed.shared.running import read_stored


@dataclass(frozen=True)
class Opening:
    file: Path

    @classmethod
    def of(cls, home: Home, request: Request) -> "Opening":
        return cls(_folder(home, request.study_id) / f"{request.subject}.json")

    @property
    def sites(self) -> tuple[str, ...]:
        return read_stored(tuple[str, ...], self.file) or ()

    def bind(self, survivors: Iterable[str]) -> None:
        if not self.sites:
            write_json(self.file, sorted(survivors))
        elif self.sites != tuple(sorted(survivors)):
            raise Refusal("opened", f"This sum was already opened over {', '.join(self.sites)}.")


def smallest_sum(home: Home, study_id: str) -> int | None:
    """The fewest sites in any sum of the study that this site helped to open."""
    return min((len(Opening(file).sites) for file in _folder(home, study_id).glob("*.json")), default=None)


def _folder(home: Home, study_id: str) -> Path:
    return home.folder / "openings" / study_id
