"""Which sites each question was summed over.

Two opened sums of one question over different sites would give a site's term away by subtraction. So the
first set is put on disk before any share leaves, and no other set is ever helped with.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from burnfed.client.home import Home
from burnfed.client.refusal import Refusal
from burnfed.shared.files import write_json
from burnfed.shared.protocol.messages import Request


@dataclass(frozen=True)
class Opening:
    file: Path

    @classmethod
    def of(cls, home: Home, request: Request) -> "Opening":
        return cls(home.folder / "openings" / request.study_id / f"{request.subject}.json")

    @property
    def sites(self) -> tuple[str, ...]:
        return tuple(json.loads(self.file.read_bytes())) if self.file.exists() else ()

    def bind(self, survivors: Iterable[str]) -> None:
        if not self.sites:
            write_json(self.file, sorted(survivors))
        elif self.sites != tuple(sorted(survivors)):
            raise Refusal("opened", f"This sum was already opened over {', '.join(self.sites)}.")
