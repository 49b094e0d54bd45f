import numpy as np
from scipy import stats

from burnfed.shared.forest.draws import MAX_WEIGHT, bootstrap_weights, permuted_ranks, photo_keys

# Nearly equal keys are the hardest case for the mixing.
CONTENTS = [f"{number:016x}" + "0" * 48 for number in range(2000)]
KEYS = photo_keys(CONTENTS, seed=0)


def test_bootstrap_weights_are_poisson_and_independent_between_trees_and_seeds():
    weights = np.vstack(
        [bootstrap_weights(photo_keys(CONTENTS, seed), np.arange(50)[:, None]) for seed in (0, 1)]
    )
    assert weights.max() <= MAX_WEIGHT
    shares = np.bincount(weights.ravel())[:6] / weights.size
    np.testing.assert_allclose(shares, stats.poisson.pmf(range(6), 1), atol=0.004)
    assert np.abs(np.triu(np.corrcoef(weights), 1)).max() < 0.11


def test_permuted_ranks_are_uniform_and_independent_between_features():
    ranks = permuted_ranks(KEYS, np.array([3]), np.arange(50)[:, None], np.array([7]))
    np.testing.assert_allclose(np.bincount(ranks.ravel()) / ranks.size, [1 / 7] * 7, atol=0.005)
    assert np.abs(np.triu(np.corrcoef(ranks), 1)).max() < 0.11
