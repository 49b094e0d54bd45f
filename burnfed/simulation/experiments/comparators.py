"""The classifiers that the forest is compared with. They need the photos pooled, so are baselines only."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from burnfed.shared.bundle.contents import Bundle
from burnfed.shared.bundle.model import Model
from burnfed.shared.classes import class_index
from burnfed.shared.data.sample import Sample
from burnfed.shared.features.cache import Cache
from burnfed.shared.hardware import on_every_core
from burnfed.shared.scoring.outcomes import Outcome
from burnfed.shared.seeds import derive_seed
from burnfed.simulation.experiments.sequence_networks import network_probabilities
from burnfed.simulation.experiments.swarm_svm import svm_probabilities

Comparator = Literal["pso-svm", "decision-tree", "knn", "lstm", "1d-cnn"]

_NEIGHBOURS = 5


def with_comparator(
    name: Comparator,
    bundle: Bundle,
    training: Sequence[Sample],
    outcomes: list[Outcome],
    seed: int,
    cache: Cache,
) -> list[Outcome]:
    """The outcomes, with the comparator's answers in place of the forest's."""
    assert bundle.forest
    model, classes, selected = Model(bundle), bundle.card.classes, bundle.forest.selected
    labelled = [sample for sample in training if class_index(classes, sample.depth) is not None]
    labelled.sort(key=lambda sample: sample.content)
    asked = [outcome for outcome in outcomes if "forest" in outcome.probabilities]
    if not asked:
        return outcomes

    def row(sample: Sample) -> np.ndarray:
        return model.predict(sample, cache).features(bundle.card.forest_features)[selected]

    present, labels = np.unique([class_index(classes, s.depth) or 0 for s in labelled], return_inverse=True)
    answers = np.zeros((len(asked), len(model.class_names)))
    answers[:, present] = probabilities(
        name,
        np.array(list(on_every_core(row, labelled))),
        labels,
        [sample.group for sample in labelled],
        np.array(list(on_every_core(row, [outcome.sample for outcome in asked]))),
        derive_seed("comparator", seed) % 2**32,
    )
    return [outcome for outcome in outcomes if "forest" not in outcome.probabilities] + [
        replace(outcome, probabilities={**outcome.probabilities, "forest": answer})
        for outcome, answer in zip(asked, answers, strict=True)
    ]


def probabilities(
    name: Comparator,
    rows: np.ndarray,
    labels: np.ndarray,
    patients: Sequence[str],
    asked: np.ndarray,
    seed: int,
) -> np.ndarray:
    """Photos `asked` about × classes. `labels` run from 0 without a gap. Only `rows` are learnt from."""
    scaler = StandardScaler().fit(rows)
    rows, asked = scaler.transform(rows), scaler.transform(asked)
    match name:
        case "pso-svm":
            return svm_probabilities(rows, labels, patients, asked, seed)
        case "decision-tree":
            return DecisionTreeClassifier(random_state=seed).fit(rows, labels).predict_proba(asked)
        case "knn":
            neighbours = KNeighborsClassifier(min(_NEIGHBOURS, len(rows)), weights="distance")
            return neighbours.fit(rows, labels).predict_proba(asked)
        case "lstm" | "1d-cnn":
            return network_probabilities(name, rows, labels, asked, seed)
