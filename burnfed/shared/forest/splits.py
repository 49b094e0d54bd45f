"""Choosing splits from counts, and the nodes of trees that are still growing."""

from dataclasses import dataclass

import numpy as np

from burnfed.shared.forest.trees import LEAF, Trees

_MIN_GAIN = 1e-6


@dataclass(frozen=True)
class Splits:
    """The nodes worth splitting and where. `photos` and `by_class` hold the two children of each in turn."""

    node: np.ndarray
    candidate: np.ndarray
    edge: np.ndarray
    photos: np.ndarray
    by_class: np.ndarray


def best_splits(photos: np.ndarray, weight: np.ndarray, min_leaf_photos: int) -> Splits:
    """The best split by Gini impurity, from nodes × candidates × bins (× classes). Ties go to the first."""
    sizes, children = _either_side(photos), _either_side(weight)
    allowed = sizes.min(0) >= min_leaf_photos
    purity = np.where(allowed, _purity(children).sum(0), 0).reshape(len(photos), -1)
    node = np.flatnonzero(purity.max(1) > _purity(weight[:, 0].sum(1)) + _MIN_GAIN)
    candidate, edge = np.divmod(purity.argmax(1)[node], photos.shape[2] - 1)
    by_class = children[:, node, candidate, edge].swapaxes(0, 1).reshape(-1, weight.shape[-1])
    return Splits(node, candidate, edge, sizes[:, node, candidate, edge].T.ravel(), by_class)


def _either_side(counts: np.ndarray) -> np.ndarray:
    """The totals below and above each edge, along a new first axis."""
    running = counts.cumsum(2)
    return np.stack([running[:, :, :-1], running[:, :, -1:] - running[:, :, :-1]])


def _purity(by_class: np.ndarray) -> np.ndarray:
    """Weight × (1 − Gini impurity)."""
    return np.einsum("...c,...c", by_class, by_class) / np.maximum(np.einsum("...c->...", by_class), 1)


class Nodes:
    """Each node's photos, bootstrap weight and weight by class, in the order of `Trees`."""

    def __init__(self, photos: np.ndarray, weight: np.ndarray, by_class: np.ndarray) -> None:
        self.photos, self.weight, self.by_class = photos, weight, by_class
        self._roots = len(photos)
        self._feature = np.full(self._roots, LEAF, np.int32)
        self._threshold = np.zeros(self._roots, np.float32)

    def split(self, nodes: np.ndarray, feature: np.ndarray, threshold: np.ndarray, splits: Splits) -> None:
        """`nodes` must be in order, and come after every node that is already split."""
        self._feature = np.pad(self._feature, (0, 2 * len(nodes)), constant_values=LEAF)
        self._threshold = np.pad(self._threshold, (0, 2 * len(nodes)))
        self._feature[nodes], self._threshold[nodes] = feature, threshold
        self.photos = np.concatenate([self.photos, splits.photos])
        self.weight = np.concatenate([self.weight, splits.by_class.sum(1)])
        self.by_class = np.concatenate([self.by_class, splits.by_class])

    def trees(self) -> Trees:
        return Trees(count=self._roots, feature=self._feature, threshold=self._threshold)
