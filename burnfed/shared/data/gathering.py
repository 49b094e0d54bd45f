"""Gathering the photos of one data folder, and the labels of each from every format."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from burnfed.shared.data.class_names import ClassNames
from burnfed.shared.data.coco import is_coco, read_coco
from burnfed.shared.data.entry import Entry
from burnfed.shared.data.folder_names import read_folder_names
from burnfed.shared.data.labelme import is_labelme, read_labelme
from burnfed.shared.data.layout import find_layout
from burnfed.shared.data.mask_files import photo_of_mask, read_mask
from burnfed.shared.data.matching import PhotoIndex
from burnfed.shared.data.photos import inspect_photo
from burnfed.shared.data.pictures import FORMAT_NAMES
from burnfed.shared.data.problems import Problems
from burnfed.shared.data.rows import read_rows
from burnfed.shared.data.text import read_json
from burnfed.shared.data.vocabulary import Vocabulary
from burnfed.shared.data.yolo import read_yolo
from burnfed.shared.progress import progress
from burnfed.shared.threads import in_threads


def gather_folder(folder: Path, problems: Problems) -> list[Entry]:
    layout = find_layout(folder, problems)
    index = PhotoIndex(folder)
    vocabulary = Vocabulary(folder, layout.maps, problems)
    names = ClassNames(layout.class_names, problems)

    def inspect(entry: Entry) -> None:
        with problems.noting(entry.path, entry.path):
            entry.facts = inspect_photo(entry.path)

    _check_each("Checking photos", inspect, [index.add(path, problems) for path in layout.photos])
    with progress("Reading labels", len(layout.documents) + len(layout.texts)) as advance:
        for file in layout.documents:
            _read_document(file, index, vocabulary, problems)
            advance()
        for file in layout.texts:
            read_yolo(file, index, names, vocabulary, problems)
            advance()
    _read_masks(layout.masks, index, names, vocabulary, problems)
    for scope, table in layout.tables.items():
        # Going on without the table would lose the patients, and with them the split.
        with problems.noting(table, skippable=False):
            read_rows(table, scope, index, vocabulary, problems)
    read_folder_names(folder, index.entries, vocabulary, problems)
    vocabulary.report(problems)
    if not index.entries:
        problems.add(folder, f"{folder} holds no photos. Put {FORMAT_NAMES} files in it.", skippable=False)
    _settle_roles(index.entries, problems)
    outlined = [entry for entry in index.entries if "burn" in entry.masks and entry.labels.role == "burn"]
    if outlined and not any(entry.shows_burn for entry in outlined):
        problems.notice("every burn mask is empty. Check how the masks were exported.", folder)
    return index.entries


def _read_document(file: Path, index: PhotoIndex, vocabulary: Vocabulary, problems: Problems) -> None:
    document = None
    with problems.noting(file, *index.sharing_stem(file)):
        document = read_json(file)
    with problems.noting(file, where=file):
        if is_labelme(document):
            read_labelme(file, document, index, vocabulary, problems)
        elif is_coco(document):
            read_coco(file, document, index, vocabulary, problems)
        elif document is not None:
            problems.notice("not read: it is neither LabelMe nor COCO.", file)


def _read_masks(
    masks: list[tuple[Path, str]],
    index: PhotoIndex,
    names: ClassNames,
    vocabulary: Vocabulary,
    problems: Problems,
) -> None:
    own: dict[Entry, list[tuple[Path, str]]] = defaultdict(list)
    for file, task in sorted(masks, key=lambda mask: mask[1]):
        with problems.noting(file, where=file):
            own[photo_of_mask(file, index)].append((file, task))

    def read(entry: Entry) -> None:
        for file, task in own[entry]:
            with problems.noting(file, entry.path):
                read_mask(file, task, entry, names, vocabulary, problems)

    _check_each("Checking masks", read, [entry for entry in own if entry.facts])


def _check_each(title: str, work: Callable[[Entry], None], entries: Sequence[Entry]) -> None:
    with progress(title, len(entries)) as advance:
        for _ in in_threads(work, entries):
            advance()


def _settle_roles(entries: list[Entry], problems: Problems) -> None:
    # A case saved into a folder of hands states its role, and must not change theirs.
    unstated = [entry for entry in entries if entry.sources.get("role", Path()).suffix != ".json"]
    has_burn_labels = any(entry.labels.depth or "burn" in entry.masks for entry in unstated)
    for entry in entries:
        role = entry.labels.role or ("hand" if entry.masks and not has_burn_labels else "burn")
        entry.labels = replace(entry.labels, role=role)
        if role == "hand" and (entry.labels.depth or entry.shows_burn):
            problems.add(
                entry.path,
                f"{entry.path} has role hand, which declares it burn-free, but also a depth or a burn "
                "outline. Set its role to burn, or remove that label.",
                entry.path,
            )
