"""Where things are: a pinhole camera, a surface, and the pose of one before the other.

A point on a surface is (u, v) in cm along the skin, with u down the limb. Both surfaces unroll without
stretching, so an area in (u, v) is a true area. The camera's x runs right, y down and z away from it.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Camera:
    """The photo keeps the long side of a sensor whose sides are as `sensor_aspect` to 1."""

    width: int
    height: int
    focal_35mm: int
    sensor_aspect: float = 4 / 3

    @property
    def focal_px(self) -> float:
        sensor_diagonal_px = max(self.width, self.height) * math.hypot(1, 1 / self.sensor_aspect)
        return self.focal_35mm / math.hypot(36, 24) * sensor_diagonal_px


@dataclass(frozen=True)
class Pose:
    """The surface's origin lies at (`right_cm`, `down_cm`, `distance_cm`).

    The surface is turned by `roll_deg` in the picture, then tipped by `tilt_deg` about a line that runs
    across the picture at `tilt_axis_deg`.
    """

    distance_cm: float
    roll_deg: float = 0
    tilt_deg: float = 0
    tilt_axis_deg: float = 0
    right_cm: float = 0
    down_cm: float = 0

    @property
    def rotation(self) -> np.ndarray:
        axis = math.radians(self.tilt_axis_deg)
        tilt = Rotation.from_rotvec(math.radians(self.tilt_deg) * np.array([np.cos(axis), np.sin(axis), 0]))
        return (tilt * Rotation.from_euler("z", self.roll_deg, degrees=True)).as_matrix()

    @property
    def origin_cm(self) -> np.ndarray:
        return np.array([self.right_cm, self.down_cm, self.distance_cm])


@dataclass(frozen=True)
class Hits:
    """For each pixel: the point that it sees, and how far its ray passes inside the surface's edge."""

    u_cm: Floats
    v_cm: Floats
    inside_cm: Floats


@dataclass(frozen=True)
class Flat:
    def locate(self, u_cm: np.ndarray, v_cm: np.ndarray) -> np.ndarray:
        return np.stack([u_cm, v_cm, np.zeros_like(u_cm)], axis=-1)

    def intersect(self, eye: np.ndarray, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> Hits:
        reach = -eye[2] / np.maximum(z, 1e-3)
        return Hits(eye[0] + reach * x, eye[1] + reach * y, np.sign(z))


@dataclass(frozen=True)
class Cylinder:
    """Its axis runs along u, `radius_cm` behind the origin."""

    radius_cm: float

    def locate(self, u_cm: np.ndarray, v_cm: np.ndarray) -> np.ndarray:
        angle = v_cm / self.radius_cm
        return np.stack([u_cm, self.radius_cm * np.sin(angle), self.radius_cm * (1 - np.cos(angle))], axis=-1)

    def intersect(self, eye: np.ndarray, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> Hits:
        radius = np.float32(self.radius_cm)
        eye_y, eye_z = eye[1], eye[2] - radius
        speed = np.maximum(np.sqrt(y * y + z * z), 1e-6)
        y, z = y / speed, z / speed
        off_axis = np.abs(eye_y * z - eye_z * y)
        reach = -(eye_y * y + eye_z * z) - np.sqrt(np.maximum(radius**2 - off_axis**2, 0))
        angle = np.arctan2(eye_y + reach * y, -(eye_z + reach * z))
        return Hits(eye[0] + reach / speed * x, radius * angle, np.copysign(radius, reach) - off_axis)


Surface = Flat | Cylinder


@dataclass(frozen=True)
class Scene:
    camera: Camera
    surface: Surface
    pose: Pose

    def project(self, u_cm: np.ndarray, v_cm: np.ndarray) -> np.ndarray:
        """The pixel (x, y) of each point on the surface; (0, 0) is the first pixel's centre."""
        points = self.surface.locate(u_cm, v_cm) @ self.pose.rotation.T + self.pose.origin_cm
        centre = (np.array([self.camera.width, self.camera.height]) - 1) / 2
        return centre + self.camera.focal_px * points[..., :2] / points[..., 2:]

    def trace(self) -> Hits:
        """The inverse of `project`, for every pixel."""
        camera, rotation = self.camera, self.pose.rotation.astype(np.float32)
        across = (np.arange(camera.width, dtype=np.float32) - (camera.width - 1) / 2) / camera.focal_px
        down = (np.arange(camera.height, dtype=np.float32) - (camera.height - 1) / 2) / camera.focal_px
        rays = (right * across + (below * down + ahead)[:, None] for right, below, ahead in rotation.T)
        return self.surface.intersect((-self.pose.origin_cm @ rotation).astype(np.float32), *rays)
