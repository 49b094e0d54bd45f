"""A site's half of the forest: it counts its own photos in the coordinator's trees."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from burnfed.shared.errors import BurnfedError
from burnfed.shared.forest.draws import bootstrap_weights, permuted_ranks, photo_keys
from burnfed.shared.forest.trees import LEAF, Router, tree_photo_pairs
from burnfed.shared.protocol.forest import (
    BagSizes,
    BinCounts,
    BinnedQuestion,
    FeatureMoments,
    ForestQuestion,
    PermutedErrors,
    PhotoCount,
    SplitCounts,
    TreeQuestion,
)
from burnfed.shared.protocol.moments import moments_of
from burnfed.shared.terms import Values

_ONE_PHOTO = 2**32
"""Added to each weight, so that one pass counts photos in the high bits and weight in the low."""


@dataclass(frozen=True)
class ForestTable:
    """Training photos: float32 photos × features, class numbers, and each photo's SHA-256 in hex."""

    rows: np.ndarray
    labels: np.ndarray
    contents: Sequence[str]


def answer_forest(table: ForestTable, question: ForestQuestion) -> Values:
    if not len(table.rows):
        return {name: np.zeros(field.shape, np.int64) for name, field in question.layout().items()}
    _check_fit(table, question)
    match question:
        case PhotoCount():
            return {"photos": len(table.rows)}
        case FeatureMoments():
            return {
                **moments_of(table.rows),
                "classes": np.bincount(table.labels, minlength=question.classes),
            }
        case BagSizes():
            return _bag_sizes(table, question)
        case BinCounts():
            binned = _binned(table.rows, question.edges)
            return {"photos": np.stack([(binned == index).sum(0) for index in range(question.bins)], 1)}
        case SplitCounts():
            return _split_counts(table, question)
        case PermutedErrors():
            return _permuted_errors(table, question)
    raise TypeError(f"{type(question).__name__} has no answer")


def _check_fit(table: ForestTable, question: ForestQuestion) -> None:
    if isinstance(question, FeatureMoments | BinnedQuestion) and question.features != table.rows.shape[1]:
        raise BurnfedError(
            f"The forest has {question.features} features, and this site {table.rows.shape[1]}."
        )
    if isinstance(question, FeatureMoments | TreeQuestion) and not (
        0 <= table.labels.min() <= table.labels.max() < question.classes
    ):
        raise BurnfedError(f"This site's labels do not fit the forest's {question.classes} classes.")


def _binned(rows: np.ndarray, edges: np.ndarray) -> np.ndarray:
    binned = np.zeros(rows.shape, np.uint8)
    for edge in np.ascontiguousarray(edges.T):
        binned += rows > edge
    return binned


def _bag_sizes(table: ForestTable, question: BagSizes) -> Values:
    keys, totals = photo_keys(table.contents, question.seed), np.zeros(question.trees, np.int64)
    for tree, _, weight in _in_bag(keys, np.arange(question.trees)):
        np.add.at(totals, tree, weight + _ONE_PHOTO)
    return {"photos": totals // _ONE_PHOTO, "weight": totals % _ONE_PHOTO}


def _in_bag(keys: np.ndarray, trees: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    for tree, photo in tree_photo_pairs(trees, len(keys)):
        weight = bootstrap_weights(keys[photo], tree)
        drawn = np.flatnonzero(weight)
        yield tree[drawn], photo[drawn], weight[drawn]


def _split_counts(table: ForestTable, question: SplitCounts) -> Values:
    router, keys = Router(question.trees, table.rows), photo_keys(table.contents, question.seed)
    binned = _binned(table.rows, question.edges).ravel()
    slots = np.full(len(question.trees.feature), -1)
    slots[question.nodes] = np.arange(len(question.nodes))
    nodes, candidates = question.candidates.shape
    totals = np.zeros((nodes, question.classes, candidates, question.bins), np.int64)
    first_bins = np.arange(candidates) * question.bins
    for tree, photo, weight in _in_bag(keys, np.unique(question.trees.owners()[question.nodes])):
        slot = slots[router.leaves(tree, photo)]
        asked = np.flatnonzero(slot >= 0)
        slot, photo = slot[asked], photo[asked]
        cell = ((slot * question.classes + table.labels[photo]) * candidates * question.bins)[:, None]
        cell = cell + first_bins
        cell += binned.take(question.candidates[slot] + (photo * question.features)[:, None])
        np.add.at(totals.reshape(-1), cell.ravel(), (weight[asked] + _ONE_PHOTO).repeat(candidates))
    return {"photos": totals.sum(1) // _ONE_PHOTO, "weight": np.moveaxis(totals % _ONE_PHOTO, 1, -1)}


def _permuted_errors(table: ForestTable, question: PermutedErrors) -> Values:
    router, keys = Router(question.trees, table.rows), photo_keys(table.contents, question.seed)
    added, out_of_bag = np.zeros(question.features, np.int64), 0
    # Thresholds are edges, so a bin's upper edge takes the same turns as any value in that bin.
    stand_ins = np.pad(question.edges, ((0, 0), (0, 1)), constant_values=np.inf)
    cumulative = question.pooled.cumsum(1, dtype=np.int64)
    for tree, photo in tree_photo_pairs(np.arange(question.trees.count), len(keys)):
        unseen = bootstrap_weights(keys[photo], tree) == 0
        tree, photo = tree[unseen], photo[unseen]
        out_of_bag += len(photo)
        wrong = question.verdicts[router.leaves(tree, photo)] != table.labels[photo]
        for pair, node, feature in _first_uses(router, question.trees.feature, tree, photo):
            rank = permuted_ranks(keys[photo[pair]], tree[pair], feature, cumulative[feature, -1])
            drawn = stand_ins[feature, (rank[:, None] >= cumulative[feature]).sum(1)]
            verdict = question.verdicts[router.leaves(node, photo[pair], swap=(feature, drawn))]
            np.add.at(added, feature, (verdict != table.labels[photo[pair]]).astype(np.int64) - wrong[pair])
    return {"out_of_bag": out_of_bag, "added_errors": added}


def _first_uses(
    router: Router, features: np.ndarray, node: np.ndarray, photo: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Pairs, with the node where their path first meets a feature. Only from there can it change the leaf."""
    pair, met = np.arange(len(node)), np.empty((0, len(node)), features.dtype)
    while (inner := features[node] != LEAF).any():
        pair, node, met = pair[inner], node[inner], met[:, inner]
        feature = features[node]
        new = (met != feature).all(0)
        yield pair[new], node[new], feature[new]
        node, met = router.child(node, router.value(photo[pair], feature)), np.vstack([met, feature])
