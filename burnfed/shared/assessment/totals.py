"""Adding up wounds: no surface twice, first degree apart, and no more than a region holds."""

from collections.abc import Sequence
from dataclasses import replace

from burnfed.shared.assessment.errors import LEVEL
from burnfed.shared.assessment.result import Assessment, Interval, Wound
from burnfed.shared.clinical.regions import BodyRegion, distinct_views
from burnfed.shared.clinical.wording import percent_text
from burnfed.shared.errors import InputError


def with_totals(
    found: Assessment, regions: Sequence[BodyRegion | None], age_years: float | None
) -> Assessment:
    percents = [wound.tbsa or 0.0 for wound in found.wounds]
    chosen = distinct_views(percents, regions)
    wounds = tuple(replace(wound, counted=index in chosen) for index, wound in enumerate(found.wounds))
    counted = [wound for wound in wounds if wound.counted]
    total, interval = _sum(counted, counted, counted)
    if total > 100:
        raise InputError(
            f"The burns add up to {total:.0f}% of the body, which is more than all of it. "
            "Check the scale and the outlines, and that no burn is shown twice."
        )
    first = [wound for wound in counted if wound.depth == "first"]
    deeper = [wound for wound in counted if wound.depth != "first"]
    maybe_first = [wound for wound in counted if _first_degree_chances(wound).high > 1 - LEVEL]
    maybe_deeper = [wound for wound in counted if _first_degree_chances(wound).low < LEVEL]
    surely_first = [wound for wound in counted if _first_degree_chances(wound).low >= LEVEL]
    surely_deeper = [wound for wound in counted if _first_degree_chances(wound).high <= 1 - LEVEL]
    first_tbsa, first_interval = _sum(first, surely_first, maybe_first)
    deeper_tbsa, deeper_interval = _sum(deeper, surely_deeper, maybe_deeper)
    assumptions = [*found.assumptions, "The photos show every burn."]
    if len(wounds) > 1 and None in regions:
        assumptions.append("A photo with no body region shows a burn that no other photo shows.")
    warnings = [*found.warnings]
    for wound, region in zip(wounds, regions, strict=True):
        if not wound.counted:
            warnings.append(f"{wound.photo}: Not added, since a larger view of the {region} is.")
        elif region and wound.tbsa and wound.tbsa > region.share(age_years):
            warnings.append(
                f"{wound.photo}: {percent_text(wound.tbsa)}% is more than the whole {region}, which is "
                f"{region.share(age_years):g}% {'of an adult' if age_years is None else 'at this age'} "
                "(Lund-Browder). Check the scale, the outline and the region."
            )
    if any(
        wound.tbsa and not wound.depth_stated and "first" not in (wound.probabilities or ())
        for wound in counted
    ):
        warnings.append(
            "The model cannot be trusted to tell first-degree skin apart. Check the depth by eye."
        )
    return replace(
        found,
        wounds=wounds,
        assumptions=tuple(assumptions),
        warnings=tuple(warnings),
        tbsa=total,
        interval=interval,
        first_degree_tbsa=first_tbsa,
        first_degree_interval=first_interval,
        deeper_tbsa=deeper_tbsa,
        deeper_interval=deeper_interval,
    )


def _sum(likely: Sequence[Wound], sure: Sequence[Wound], possible: Sequence[Wound]) -> tuple[float, Interval]:
    """One patient's wounds share a hand, a camera and a skin, so their errors are taken to add up in full."""
    low = sum((wound.interval.low for wound in sure if wound.interval), 0.0)
    high = sum((wound.interval.high for wound in possible if wound.interval), 0.0)
    return sum((wound.tbsa or 0 for wound in likely), 0.0), Interval(low, min(high, 100))


def _first_degree_chances(wound: Wound) -> Interval:
    """From 0 to 1 where nothing that was validated or stated says how likely first degree is."""
    if wound.depth_stated:
        return Interval(wound.depth == "first", wound.depth == "first")
    chance = (wound.probabilities or {}).get("first")
    return Interval(0, 1) if chance is None else Interval(chance, chance)
