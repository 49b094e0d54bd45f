"""A site's answers, beside a walk of one photo down one tree at a time."""

import numpy as np
import pytest

from burnfed.client.forest import ForestTable, answer_forest
from burnfed.shared.errors import BurnfedError
from burnfed.shared.forest.draws import bootstrap_weights, permuted_ranks, photo_keys
from burnfed.shared.forest.trees import Trees
from burnfed.shared.protocol.forest import FeatureMoments, PermutedErrors, SplitCounts

RNG = np.random.default_rng(0)
# Whole numbers, so that many values lie exactly on an edge.
TABLE = ForestTable(
    RNG.integers(0, 4, (200, 3)).astype(np.float32),
    RNG.integers(0, 3, 200),
    [RNG.bytes(32).hex() for _ in range(200)],
)
KEYS = photo_keys(TABLE.contents, 5)
# Tree 0 meets feature 0 twice on one path.
TREES = Trees(
    count=2,
    feature=np.int32([0, 2, 1, 0, -1, -1, -1, 0, -1, -1, -1, -1]),
    threshold=np.float32([1, 0, 1, 2, 0, 0, 0, 0, 0, 0, 0, 0]),
)
FIRST_CHILD = {0: 2, 1: 4, 2: 6, 3: 8, 7: 10}
COMMON = {"seed": 5, "trees": TREES, "classes": 3, "edges": np.float32([[0, 1, 2]] * 3), "max_photos": 200}


def leaf_of(node, row):
    while node in FIRST_CHILD:
        node = FIRST_CHILD[node] + int(row[TREES.feature[node]] > TREES.threshold[node])
    return node


def draws():
    for tree in range(TREES.count):
        for photo, weight in enumerate(bootstrap_weights(KEYS, np.array([tree]))):
            yield tree, photo, weight


def test_split_counts_hold_the_drawn_photos_of_the_nodes_asked_for():
    nodes, candidates = [5, 8, 11], np.int32([[0, 1], [1, 2], [0, 2]])
    photos, weights = np.zeros((3, 2, 4), int), np.zeros((3, 2, 4, 3), int)
    for tree, photo, weight in draws():
        if weight and (leaf := leaf_of(tree, TABLE.rows[photo])) in nodes:
            slot = nodes.index(leaf)
            for index, feature in enumerate(candidates[slot]):
                photos[slot, index, int(TABLE.rows[photo, feature])] += 1
                weights[slot, index, int(TABLE.rows[photo, feature]), TABLE.labels[photo]] += weight
    question = SplitCounts(**COMMON, nodes=np.int32(nodes), candidates=candidates, max_weight=999)
    answer = answer_forest(TABLE, question)
    assert photos.any((1, 2)).all()
    np.testing.assert_array_equal(answer["photos"], photos)
    np.testing.assert_array_equal(answer["weight"], weights)


@pytest.mark.parametrize("seed", range(3))
def test_permuted_errors_are_those_of_replacing_each_feature_in_turn(seed):
    verdicts = np.random.default_rng(seed).integers(0, 3, 12, np.int32)
    pooled = np.int32([[3, 4, 2, 1], [5, 0, 0, 5], [6, 1, 3, 0]])
    added, out_of_bag = np.zeros(3, int), 0
    for tree, photo, weight in draws():
        if weight:
            continue
        out_of_bag += 1
        for feature in range(3):
            row, label = TABLE.rows[photo].copy(), TABLE.labels[photo]
            added[feature] -= verdicts[leaf_of(tree, row)] != label
            (rank,) = permuted_ranks(KEYS[[photo]], np.array([tree]), np.array([feature]), np.array([10]))
            row[feature] = np.repeat(range(4), pooled[feature])[rank]
            added[feature] += verdicts[leaf_of(tree, row)] != label
    answer = answer_forest(TABLE, PermutedErrors(**COMMON, verdicts=verdicts, pooled=pooled))
    assert added.any()
    assert (answer["out_of_bag"], answer["added_errors"].tolist()) == (out_of_bag, added.tolist())


@pytest.mark.parametrize(("features", "classes", "cause"), [(4, 3, "4 features"), (3, 2, "2 classes")])
def test_a_question_about_another_table_is_refused(features, classes, cause):
    with pytest.raises(BurnfedError, match=cause):
        answer_forest(TABLE, FeatureMoments(features=features, classes=classes))
