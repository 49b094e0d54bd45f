"""The state of an unfinished study on disk. It holds sums and global weights, never one site's update."""

from pathlib import Path
from typing import TypeVar

from burnfed.server.history import Averaging, History
from burnfed.shared.bundle.contents import Bundle
from burnfed.shared.errors import InputError
from burnfed.shared.files import write_atomically
from burnfed.shared.records import Record, from_bytes, to_bytes

Stored = TypeVar("Stored", bound=Record)


class _Position(Record):
    history: History = History()
    averaging: Averaging | None = None


class Checkpoint:
    """The model is written once a stage, before the position. A crash between the two redoes one step."""

    def __init__(self, folder: Path) -> None:
        self._position_file = folder / "position"
        self._model_file = folder / "model"
        position = _read(_Position, self._position_file) or _Position()
        self.history = position.history
        self.averaging = position.averaging
        self.model = _read(Bundle, self._model_file)

    def save(self, history: History, averaging: Averaging | None = None, model: Bundle | None = None) -> None:
        if model is not None:
            write_atomically(self._model_file, to_bytes(model))
            self.model = model
        write_atomically(self._position_file, to_bytes(_Position(history=history, averaging=averaging)))
        self.history, self.averaging = history, averaging


def _read(kind: type[Stored], file: Path) -> Stored | None:
    if not file.exists():
        return None
    try:
        return from_bytes(kind, file.read_bytes())
    except ValueError as error:
        raise InputError(f"{file} is damaged, so the run cannot resume. Choose another --out.") from error
