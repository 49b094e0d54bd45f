"""%TBSA of whole cases, true and predicted."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from burnfed.shared.clinical.tbsa import RULES, View, percent_tbsa
from burnfed.shared.data.groups import id_key
from burnfed.shared.errors import InputError
from burnfed.shared.scoring.outcomes import Outcome
from burnfed.shared.seeds import derive_seed
from burnfed.shared.tasks import OutlineTask

Rule = Literal["hand", "palm"]


@dataclass(frozen=True)
class Case:
    burns: tuple[Outcome, ...]
    reference: Outcome
    true: float
    predicted: float | None
    """None where the model gives no figure, as when it finds no hand."""
    constructed: bool = False
    """The hand is a stranger's, so only the relative error means anything."""
    rule: Rule = "hand"


def cases_by_both_rules(outcomes: Sequence[Outcome], seed: int) -> list[Case]:
    return [*cases_of(outcomes, seed, "hand"), *cases_of(outcomes, seed, "palm")]


def cases_of(outcomes: Sequence[Outcome], seed: int, rule: Rule = "hand") -> list[Case]:
    """The data's own cases or, where it has none that can be scored, constructed ones."""
    members = defaultdict(list)
    for outcome in sorted(outcomes, key=lambda outcome: outcome.sample.content):
        if outcome.sample.case:
            members[id_key(outcome.sample.case)].append(outcome)
    stated = [_stated(photos, rule) for case in members.values() for photos in _apart(case)]
    return [case for case in stated if case] or _constructed(outcomes, seed, rule)


def _apart(photos: list[Outcome]) -> list[list[Outcome]]:
    """Two folders may each number their cases from 1. Where each holds a whole case, they are two."""
    by_folder = defaultdict(list)
    for photo in photos:
        by_folder[photo.sample.folder].append(photo)
    whole = all({photo.sample.role for photo in held} == {"burn", "hand"} for held in by_folder.values())
    return list(by_folder.values()) if whole else [photos]


def _stated(photos: list[Outcome], rule: Rule) -> Case | None:
    distinct = list({photo.sample.content: photo for photo in photos}.values())
    burns = tuple(photo for photo in distinct if photo.sample.role == "burn" and "burn" in photo.outlines)
    hands = [photo for photo in distinct if photo.sample.role == "hand" or rule in photo.sample.masks]
    reference = next((photo for photo in hands if rule in photo.outlines), None)
    if not burns or reference is None:
        return None
    true = next((photo.sample.tbsa for photo in photos if photo.sample.tbsa is not None), None)
    if true is None:
        true = _measure(burns, reference, rule, "true")
    if true is None:
        return None
    return Case(burns, reference, true, _measure(burns, reference, rule, "found"), rule=rule)


def _measure(burns: Sequence[Outcome], reference: Outcome, rule: Rule, pixels: str) -> float | None:
    counts = [getattr(photo.outlines["burn"], pixels) for photo in burns]
    counts.append(getattr(reference.outlines[rule], pixels))
    if None in counts:
        return None
    views = [
        View(
            count,
            photo.sample.size[1],
            photo.sample.size[0],
            photo.sample.distance_cm,
            photo.sample.focal_35mm,
        )
        for count, photo in zip(counts, [*burns, reference], strict=True)
    ]
    try:
        return percent_tbsa(views[:-1], views[-1], rule)
    except InputError:
        return None


def _constructed(outcomes: Sequence[Outcome], seed: int, rule: Rule) -> list[Case]:
    def outlined(task: OutlineTask) -> list[Outcome]:
        photos = [photo for photo in outcomes if task in photo.outlines and photo.outlines[task].true]
        return sorted(photos, key=lambda photo: derive_seed("constructed case", seed, photo.sample.content))

    hands, percent, cases = outlined(rule), RULES[rule], []
    for index, photo in enumerate(outlined("burn") if hands else []):
        reference = hands[index % len(hands)]
        burn, hand = photo.outlines["burn"], reference.outlines[rule]
        assert burn.true and hand.true
        predicted = percent * burn.found / hand.found if hand.found else None
        cases.append(Case((photo,), reference, percent * burn.true / hand.true, predicted, True, rule))
    return cases
