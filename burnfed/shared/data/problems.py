"""Everything wrong with the data, gathered so that the user can fix it in one go."""

from collections.abc import Iterator
from contextlib import contextmanager

from burnfed.shared.errors import InputError

_MAX_SHOWN = 20


class Problems(list[str]):
    """Messages that each name a file, a cause and a fix."""

    @contextmanager
    def noting(self, where: str = "") -> Iterator[None]:
        """Note an InputError from the block, and carry on after it."""
        try:
            yield
        except InputError as error:
            self.append(f"{where}: {error}" if where else str(error))

    def refuse_if_any(self) -> None:
        if len(self) == 1:
            raise InputError(self[0])
        if self:
            lines = [f"The data has {len(self)} problems:", *(f"- {text}" for text in self[:_MAX_SHOWN])]
            if len(self) > _MAX_SHOWN:
                lines.append(f"... and {len(self) - _MAX_SHOWN} more.")
            raise InputError("\n".join(lines))
