"""An RBF support vector machine whose C and gamma a particle swarm chooses, on training patients alone."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import softmax
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.model_selection import GroupKFold
from sklearn.svm import SVC

_FOLDS = 3
_PARTICLES, _STEPS = 10, 10
_INERTIA, _PULL = 0.73, 1.5
_LOWEST, _HIGHEST = np.array([-1.0, -2.0]), np.array([3.0, 1.0])
"""Powers of ten: C, and gamma times the number of features."""


def svm_probabilities(
    rows: np.ndarray, labels: np.ndarray, patients: Sequence[str], asked: np.ndarray, seed: int
) -> np.ndarray:
    """The softmax of the margins. It ranks photos, and is not calibrated."""
    distances = euclidean_distances(rows, squared=True) / rows.shape[1]
    splits = min(_FOLDS, len(set(patients)))
    folds = (
        GroupKFold(splits, shuffle=True, random_state=seed).split(rows, labels, patients)
        if splits > 1
        else ()
    )
    usable = [(fitted, held) for fitted, held in folds if len(set(labels[fitted])) > 1]

    def hits(powers: np.ndarray) -> float:
        kernel, total = np.exp(-(10 ** powers[1]) * distances), 0
        for fitted, held in usable:
            machine = SVC(C=10 ** powers[0], kernel="precomputed").fit(
                kernel[fitted][:, fitted], labels[fitted]
            )
            total += (machine.predict(kernel[held][:, fitted]) == labels[held]).sum()
        return total

    penalty, gamma = 10 ** swarm_maximum(hits, _LOWEST, _HIGHEST, np.random.default_rng(seed))
    margins = SVC(C=penalty, gamma=gamma / rows.shape[1]).fit(rows, labels).decision_function(asked)
    return softmax(np.stack([-margins, margins], 1) if margins.ndim == 1 else margins, axis=1)


def swarm_maximum(
    fitness: Callable[[np.ndarray], float], lowest: np.ndarray, highest: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Each particle is pulled towards its own best place and towards the swarm's."""
    places = rng.uniform(lowest, highest, (_PARTICLES, len(lowest)))
    speeds, best_places, best = np.zeros_like(places), places.copy(), np.full(_PARTICLES, -np.inf)
    for _ in range(_STEPS):
        now = np.array([fitness(place) for place in places])
        best_places[now > best] = places[now > best]
        best = np.maximum(best, now)
        own, shared = _PULL * rng.random((2, *places.shape))
        speeds = (
            _INERTIA * speeds + own * (best_places - places) + shared * (best_places[best.argmax()] - places)
        )
        places = (places + speeds).clip(lowest, highest)
    return best_places[best.argmax()]
