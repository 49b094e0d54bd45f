"""Giving mask pictures to their photos, class by class where their values name classes."""

from pathlib import Path

from burnfed.shared.data.class_names import ClassNames
from burnfed.shared.data.depths import DEPTHS
from burnfed.shared.data.entry import Entry
from burnfed.shared.data.layout import MASK_ENDING
from burnfed.shared.data.marks import Mark, add_marks
from burnfed.shared.data.masks import decode_classes, decode_mask
from burnfed.shared.data.matching import PhotoIndex
from burnfed.shared.data.outlines import bitmap_shapes
from burnfed.shared.data.pictures import stem_of
from burnfed.shared.data.problems import Problems
from burnfed.shared.data.vocabulary import BACKGROUND, IGNORE, Vocabulary
from burnfed.shared.errors import InputError

_VOID = "255"  # Pascal VOC's border, which belongs to no class


def photo_of_mask(file: Path, index: PhotoIndex) -> Entry:
    stem = stem_of(file)
    is_export = stem == "label"  # LabelMe's, which calls its photo img.png
    if entry := index.beside(file, "img" if is_export else stem) or index.beside(
        file, MASK_ENDING.sub("", stem)
    ):
        return entry
    raise InputError(
        f"there is no photo {'img.png' if is_export else 'of that name'}. Add it, or remove the mask."
    )


def read_mask(
    file: Path, task: str, entry: Entry, names: ClassNames, vocabulary: Vocabulary, problems: Problems
) -> None:
    listed = {str(number): name for number, name in names.above(file).items()}
    # Names that do not start with the background count YOLO's classes, and not a mask's values.
    if vocabulary.known(listed.get("0", BACKGROUND), file) not in (BACKGROUND, "no-burn"):
        listed = {}
    mapped = vocabulary.mapped_mask_values(file)
    classes = decode_classes(file) if task == "burn" and (listed or mapped) else None
    if classes and (mapped or set(classes.values) != {_VOID}):
        entry.require_size(classes.codes.shape, f"{file} is")
        marks = []
        for value, code in classes.values.items():
            label = f"mask {value}"
            if not vocabulary.known(label, file):
                label = listed.get(value, IGNORE if listed and value == _VOID else label)
            meaning = vocabulary.meaning(label, file, entry.path)
            if meaning not in (IGNORE, BACKGROUND):
                marks += [Mark(meaning, shape) for shape in bitmap_shapes(classes.codes == code)]
        # A mask labels every pixel: where burn is one of its classes, what it leaves out is burn-free.
        if any(vocabulary.known(name, file) in ("burn", *DEPTHS) for name in (*listed.values(), *mapped)):
            marks.append(Mark("no-burn"))
        with problems.noting(file, entry.path, where=file):
            add_marks(entry, marks, file, problems)
        return
    mask = decode_mask(file)
    entry.require_size(mask.shape, f"{file} is")
    with problems.noting(file, entry.path, where=file):
        entry.add_mask(task, file, file)
    entry.shows_burn |= task == "burn" and bool(mask.any())
