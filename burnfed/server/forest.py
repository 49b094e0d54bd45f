"""The coordinator's half of the forest: it grows trees from summed counts, and selects features."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from burnfed.shared.errors import BurnfedError
from burnfed.shared.forest.draws import IN_BAG_SHARE
from burnfed.shared.forest.settings import ForestSettings
from burnfed.shared.forest.splits import Nodes, best_splits
from burnfed.shared.forest.trees import Forest, Trees
from burnfed.shared.progress import progress
from burnfed.shared.protocol.forest import (
    MAX_COUNTS,
    BagSizes,
    BinCounts,
    FeatureMoments,
    PermutedErrors,
    PhotoCount,
    SplitCounts,
)
from burnfed.shared.protocol.moments import mean_and_sd
from burnfed.shared.protocol.question import Ask
from burnfed.shared.seeds import derive_seed


class TooFewPhotos(BurnfedError):
    """Most trees could not split even their root."""


def select_and_grow(ask: Ask, settings: ForestSettings, features: int, classes: int, seed: int) -> Forest:
    """Rank all features with one forest, then grow another on the best."""
    pool = _survey(ask, settings, features, classes)
    with progress("Growing the forest", 2 * settings.depth + 1) as advance:
        grower = _Grower(ask, settings, pool, advance)
        importance = grower.importance(derive_seed("ranking forest", seed))
        # A feature that falls in one bin can split nothing, so it comes last.
        selected = np.lexsort((-importance, ~pool.varies))[: settings.kept_features].astype(np.int32)
        trees, votes = grower.grow(settings.trees, np.sort(selected), derive_seed("final forest", seed))
    return Forest(trees=trees, votes=votes, selected=selected, importance=importance)


def too_few_photos(photos: int, settings: ForestSettings) -> str | None:
    """Why so many photos, over all sites, cannot grow a forest. None if they can."""
    needed = math.ceil(_smallest_split(settings) / IN_BAG_SHARE)
    if photos >= needed:
        return None
    return (
        f"A forest needs at least {needed} training photos with a depth, and the sites have {photos}: "
        f"each tree draws {IN_BAG_SHARE:.0%} of them, and splits only nodes of "
        f"{_smallest_split(settings)} or more. Add photos or sites."
    )


@dataclass(frozen=True)
class _Pool:
    """The pooled photos: how many, by class, and by bin of each feature."""

    photos: int
    by_class: np.ndarray
    edges: np.ndarray
    by_bin: np.ndarray

    @property
    def varies(self) -> np.ndarray:
        return np.count_nonzero(self.by_bin, axis=1) > 1


def _survey(ask: Ask, settings: ForestSettings, features: int, classes: int) -> _Pool:
    photos = int(ask(PhotoCount())["photos"])
    if why := too_few_photos(photos, settings):
        raise TooFewPhotos(why)
    moments = ask(FeatureMoments(features=features, classes=classes))
    mean, sd = mean_and_sd(moments)
    quantiles = [NormalDist().inv_cdf(index / settings.bins) for index in range(1, settings.bins)]
    edges = (mean[:, None] + sd[:, None] * quantiles).astype(np.float32)
    by_bin = ask(BinCounts(edges=edges, max_photos=photos))["photos"].astype(np.int32)
    return _Pool(photos, moments["classes"], edges, by_bin)


def _smallest_split(settings: ForestSettings) -> int:
    return max(settings.min_split_photos, 2 * settings.min_leaf_photos)


@dataclass(frozen=True)
class _Grower:
    ask: Ask
    settings: ForestSettings
    pool: _Pool
    advance: Callable[[], None]

    def importance(self, seed: int) -> np.ndarray:
        """For each feature, the rise in a tree's out-of-bag error rate when that feature is permuted."""
        pool = self.pool
        trees, votes = self.grow(self.settings.ranking_trees, np.arange(len(pool.edges)), seed)
        errors = self.ask(
            PermutedErrors(
                seed=seed,
                trees=trees,
                classes=len(pool.by_class),
                edges=pool.edges,
                max_photos=pool.photos,
                verdicts=votes.argmax(1).astype(np.int32),
                pooled=pool.by_bin,
            )
        )
        self.advance()
        return (errors["added_errors"] / max(int(errors["out_of_bag"]), 1)).astype(np.float32)

    def grow(self, count: int, features: np.ndarray, seed: int) -> tuple[Trees, np.ndarray]:
        """Trees on `features`, and each node's votes."""
        pool, rng = self.pool, np.random.default_rng(seed)
        features = features[pool.varies[features]]
        tried = math.isqrt(len(features))
        bags = self.ask(BagSizes(seed=seed, trees=count, max_photos=pool.photos))
        # A root's own classes are never asked for: if it stays a leaf, it votes with the pooled shares.
        nodes = Nodes(bags["photos"], bags["weight"], np.tile(pool.by_class, (count, 1)))
        start = 0
        for _ in range(self.settings.depth):
            mixed = np.count_nonzero(nodes.by_class, axis=1) > 1
            wanted = mixed & (nodes.photos >= _smallest_split(self.settings))
            level, start = start + np.flatnonzero(wanted[start:]), len(wanted)
            if tried and len(level):
                candidates = np.sort([rng.choice(features, tried, replace=False) for _ in level])
                self._split(nodes, level.astype(np.int32), candidates.astype(np.int32), seed)
            self.advance()
        # Without this correction, the commonest class takes nearly every close vote.
        correction = np.sqrt(np.maximum(pool.by_class, 1) / pool.photos)
        votes = nodes.by_class / nodes.by_class.sum(1, keepdims=True) / correction
        return nodes.trees(), votes.astype(np.float32)

    def _split(self, nodes: Nodes, level: np.ndarray, candidates: np.ndarray, seed: int) -> None:
        classes, trees = len(self.pool.by_class), nodes.trees()
        batch = MAX_COUNTS // (candidates.shape[1] * self.settings.bins * (classes + 1))
        for start in range(0, len(level), batch):
            asked, tried = level[start : start + batch], candidates[start : start + batch]
            counts = self.ask(
                SplitCounts(
                    seed=seed,
                    trees=trees,
                    classes=classes,
                    edges=self.pool.edges,
                    nodes=asked,
                    candidates=tried,
                    max_photos=int(nodes.photos[asked].max()),
                    max_weight=int(nodes.weight[asked].max()),
                )
            )
            splits = best_splits(counts["photos"], counts["weight"], self.settings.min_leaf_photos)
            feature = tried[splits.node, splits.candidate]
            nodes.split(asked[splits.node], feature, self.pool.edges[feature, splits.edge], splits)
