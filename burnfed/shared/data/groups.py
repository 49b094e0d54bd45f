"""Linking photos into groups that must never be parted: one patient, one case, or one picture."""

import unicodedata
from collections.abc import Iterable, Sequence

from burnfed.shared.data.labels import Labels

_Link = tuple[str, str]


def id_key(text: str) -> str:
    """Equal for ids that differ only in letter case or spaces."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def group_names(photos: Sequence[tuple[str, Labels]], copies: Iterable[tuple[str, str]]) -> list[str]:
    """The group of each (content, labels). A name depends on the group's own members alone."""
    parents: dict[_Link, _Link] = {}

    def root(link: _Link) -> _Link:
        while (parent := parents.setdefault(link, link)) != link:
            parents[link] = parents[parent]
            link = parent
        return link

    def join(first: _Link, second: _Link) -> None:
        parents[root(first)] = root(second)

    for first, second in copies:
        join(("photo", first), ("photo", second))
    for content, labels in photos:
        for kind, stated in (("patient", labels.patient), ("patient", labels.group), ("case", labels.case)):
            if stated:
                join(("photo", content), (kind, id_key(stated)))

    best: dict[_Link, tuple[int, str]] = {}
    for content, labels in photos:
        name, group = _ranked_name(content, labels), root(("photo", content))
        best[group] = min(best.get(group, name), name)
    return [best[root(("photo", content))][1] for content, _ in photos]


def photo_group(content: str) -> str:
    return f"photo:{content[:16]}"


def _ranked_name(content: str, labels: Labels) -> tuple[int, str]:
    if patients := [" ".join(text.lower().split()) for text in (labels.patient, labels.group) if text]:
        return 0, min(patients)
    if labels.case:
        return 1, f"case:{id_key(labels.case)}"
    return 2, photo_group(content)
