import numpy as np
import pytest

from burnfed.shared.errors import InputError
from burnfed.shared.forest.trees import Forest, Trees

# Tree 0 asks feature 2, then feature 0 on the high side. Tree 1 is a lone leaf.
ARRAYS = {
    "trees": np.int32([2]),
    "feature": np.int32([2, -1, -1, 0, -1, -1]),
    "threshold": np.float32([0.5, 0, 0, -1, 0, 0]),
    "votes": np.float32([[1, 1], [1, 1], [2, 0], [1, 1], [0, 2], [1, 3]]),
    "selected": np.int32([2, 0]),
    "importance": np.float32([0.1, 0, 0.2]),
}


def test_a_stored_forest_adds_the_votes_of_each_photos_leaves():
    forest = Forest.from_arrays(Forest.from_arrays(ARRAYS).to_arrays())
    found = forest.probabilities([[9, 9, 0.5], [-1, 9, 1], [0, 9, 1]])
    np.testing.assert_allclose(found, [[3 / 4, 1 / 4], [1 / 4, 3 / 4], [1 / 3, 2 / 3]])
    assert forest.probabilities(np.empty((0, 3))).shape == (0, 2)


@pytest.mark.parametrize("rows", [[[0, 0]], [0, 0, 0], [[0, np.nan, 0]]])
def test_rows_that_do_not_fit_are_refused(rows):
    with pytest.raises(ValueError, match="feature"):
        Forest.from_arrays(ARRAYS).probabilities(rows)


@pytest.mark.parametrize(
    "damage",
    [
        {"trees": np.int32([1])},
        {"trees": np.int32([2**30])},
        {"trees": np.int32([2, 2])},
        {"feature": np.int32([2, -1, -1, 0, 0, -1])},
        {"feature": np.int32([2, -1, -1, -1, 0, -1])},
        {"feature": np.int32([1, -1, -1, 0, -1, -1])},
        {"feature": np.int32([-2, -1, -1, 0, -1, -1])},
        {"feature": ARRAYS["feature"].astype(float)},
        {"threshold": np.full(6, np.nan, np.float32)},
        {"threshold": np.float32([0])},
        {"votes": -ARRAYS["votes"]},
        {"votes": 0 * ARRAYS["votes"]},
        {"votes": ARRAYS["votes"][:5]},
        {"selected": np.int32([2, 0, 3])},
        {"selected": np.int32([2, 0, 0])},
        {"other": np.int32([0])},
    ],
)
def test_a_damaged_forest_is_refused(damage):
    with pytest.raises(InputError, match="forest is damaged"):
        Forest.from_arrays(ARRAYS | damage)


def test_an_endless_chain_of_nodes_is_refused():
    feature = np.int32([0, -1] * 1000 + [-1])
    with pytest.raises(ValueError, match="deeper than"):
        Trees(count=1, feature=feature, threshold=np.zeros(len(feature), np.float32))
