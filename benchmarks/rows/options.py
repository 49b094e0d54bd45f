"""What each row is told."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    scratch: Path
    results: Path
    asked_repeats: int | None
    quick: bool

    def repeats(self, usual):
        return self.asked_repeats or (1 if self.quick else usual)

    def new_folder(self):
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def data(self, name):
        return Path(os.environ["BURNFED_TEST_DATA"], name).resolve()
