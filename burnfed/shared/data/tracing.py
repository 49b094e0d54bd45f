"""Tracing a mask as polygons with few enough corners to edit by hand."""

import cv2
import numpy as np
from scipy.spatial import KDTree

from burnfed.shared.data.outlines import Shape, draw_shapes, overlap

_TOLERANCES_PX = (8, 4, 2, 1, 0.6)
_MIN_OVERLAP = 0.985


def trace_polygons(mask: np.ndarray) -> list[Shape]:
    """One polygon for each patch. A hole is joined to its patch's edge by a slit of no width."""
    mask = mask.astype(bool)
    contours, tree = cv2.findContours(mask.astype(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return []
    parents = tree[0, :, 3]
    for tolerance_px in _TOLERANCES_PX:
        shapes = _polygons([_simplified(contour, tolerance_px) for contour in contours], parents)
        if overlap(draw_shapes(shapes, mask.shape), mask) >= _MIN_OVERLAP:
            return shapes
    return _polygons([contour[:, 0] for contour in contours], parents)


def _simplified(contour: np.ndarray, tolerance_px: float) -> np.ndarray:
    # A small patch keeps its form, although it hardly counts in the overlap.
    return cv2.approxPolyDP(contour, min(tolerance_px, cv2.arcLength(contour, True) / 50), True)[:, 0]


def _polygons(rings: list[np.ndarray], parents: np.ndarray) -> list[Shape]:
    shapes = []
    for index in np.flatnonzero(parents < 0):
        ring = rings[index]
        for hole in np.flatnonzero(parents == index):
            ring = _with_hole(ring, rings[hole])
        shapes.append(Shape("polygon", np.resize(ring, (max(len(ring), 3), 2)).astype(float).tolist()))
    return shapes


def _with_hole(ring: np.ndarray, hole: np.ndarray) -> np.ndarray:
    distances, nearest = KDTree(hole).query(ring)
    at = int(distances.argmin())
    around = np.roll(hole, -nearest[at], axis=0)
    return np.concatenate([ring[: at + 1], around, around[:1], ring[at:]])
