"""A patient's measurements, and the limits beyond which one is taken for a slip or another unit."""

import math

from burnfed.shared.errors import InputError

_LIMITS = {
    "height": (25, 250, "cm"),
    "weight": (0.4, 400, "kg"),
    "age": (0, 120, "years"),
    "distance": (5, 300, "cm"),
    "circumference": (4, 200, "cm"),
    "marker's side": (1, 15, "cm"),
    "burn": (0, 100, "%TBSA"),
    "fluid already given": (0, 100_000, "mL"),
}


def require_plausible(name: str, value: float | None) -> None:
    low, high, unit = _LIMITS[name]
    if value is not None and not low <= value <= high:
        raise InputError(f"The {name} is given as {value:g}. Give it in {unit}, from {low} to {high:,}.")


def body_surface_m2(height_cm: float, weight_kg: float) -> float:
    """Mosteller's formula."""
    return math.sqrt(height_cm * weight_kg / 3600)
