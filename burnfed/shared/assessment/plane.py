"""The plane that touches the skin, and an outline's area on it."""

from dataclasses import dataclass

import cv2
import numpy as np

_GRID_PX = 384


@dataclass(frozen=True)
class Plane:
    to_cm: np.ndarray
    """The homography from a photo's pixels to the plane."""
    foot_cm: np.ndarray
    """The point of the plane that is nearest to the camera."""
    distance_cm: float

    @classmethod
    def square_on(cls, size: tuple[int, ...], cm_per_px: float, distance_cm: float) -> "Plane":
        centre_px = (np.array([size[1], size[0]]) - 1) / 2
        return cls(np.diag([cm_per_px, cm_per_px, 1]), centre_px * cm_per_px, distance_cm)

    def patches(self, outline: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The outline as small patches: where each lies (n × 2, in cm), and its area in cm²."""
        height, width = outline.shape
        shrink = min(1, _GRID_PX / max(height, width))
        grid = (max(1, round(width * shrink)), max(1, round(height * shrink)))
        cover = cv2.resize(outline.astype(np.float32), grid, interpolation=cv2.INTER_AREA)
        rows, columns = np.nonzero(cover)
        across, down = width / grid[0], height / grid[1]
        x, y, w = self.to_cm @ [(columns + 0.5) * across - 0.5, (rows + 0.5) * down - 0.5, np.ones(len(rows))]
        stretch = np.abs(np.linalg.det(self.to_cm) / w**3)
        return np.stack([x / w, y / w], 1), cover[rows, columns] * across * down * stretch

    def area_cm2(self, outline: np.ndarray) -> float:
        return float(self.patches(outline)[1].sum())
