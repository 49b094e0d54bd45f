"""What the coordinator needs from an engine."""

from collections.abc import Iterator, Mapping
from typing import Protocol


class Link(Protocol):
    def members(self) -> list[str]:
        """The sites that belong to the federation now, whether online or not."""

    def online(self) -> list[str]:
        """The sites worth asking, which includes one that is restarting."""

    def enrolled_key(self, site: str) -> bytes | None:
        """The site's public key, as PEM. None in a simulation."""

    def exchange(self, requests: Mapping[str, bytes], deadline_s: float) -> Iterator[tuple[str, bytes]]:
        """Send each site its request, and yield replies as they come, until none is left to wait for."""
