"""A site's answers in a study with differential privacy. Each is noised and charged; the rest are refused."""

import math

import numpy as np

from burnfed.client.examples import Examples
from burnfed.client.holdings import Holdings
from burnfed.client.home import Home
from burnfed.client.policy import Policy
from burnfed.client.privacy.budget import charge, require_room
from burnfed.client.privacy.noise import secret_normal
from burnfed.client.privacy.private_training import train_privately
from burnfed.client.refusal import Refusal
from burnfed.shared.accounting import Release, survey_release
from burnfed.shared.files import write_atomically, write_json
from burnfed.shared.models.weights import flatten, set_weights
from burnfed.shared.protocol.stages import Round
from burnfed.shared.records import Record, from_bytes, to_bytes
from burnfed.shared.running import read_stored
from burnfed.shared.tasks import Task
from burnfed.shared.terms import Values


class _Answered(Record):
    subject: str
    change: np.ndarray


def noised_patients(home: Home, holdings: Holdings, policy: Policy) -> dict[Task, int]:
    """Training patients by task, drawn once for the study. Every later choice uses these, not the truth."""
    file, study = holdings.folder / "noised-patients.json", holdings.study
    if (patients := read_stored(dict[Task, int], file)) is None:
        release, tasks = survey_release(study), study.network_tasks
        charge(home, policy.budget, release)
        true = np.array([holdings.patients(task) for task in tasks])
        # One patient adds at most 1 to each task.
        noised = true + secret_normal(len(tasks)) * release.noise * math.sqrt(len(tasks))
        patients = dict(zip(tasks, np.rint(noised).astype(int).tolist(), strict=True))
        write_json(file, patients)
    return patients


def answer_round_privately(
    home: Home, examples: Examples, question: Round, subject: str, policy: Policy
) -> Values:
    """A repeated request gets the stored answer: it costs nothing, and the noise cannot be averaged away."""
    holdings, network, task = examples.holdings, examples.network, question.task
    privacy = holdings.study.privacy
    if not (privacy and question.train and question.noise):
        raise Refusal("budget", "The request is for figures without noise.")
    patients = max(noised_patients(home, holdings, policy)[task], 1)
    file = holdings.folder / f"{task}-answer"
    answered = from_bytes(_Answered, file.read_bytes()) if file.exists() else None
    if answered is None or answered.subject != subject:
        release = Release(question.noise, privacy.sample_rate, privacy.local_steps)
        rounds_left = holdings.study.training(task).rounds - question.finished
        # Better to refuse at once than to spend the budget on half a model.
        require_room(home, policy.budget, [release._replace(steps=release.steps * rounds_left)])
        charge(home, policy.budget, release)
        with network.at_work():
            set_weights(network, question.weights)
            train_privately(examples, question.learning_rate, question.noise, patients)
            answered = _Answered(
                subject=subject, change=flatten(network)["trained"] - question.weights.trained
            )
        write_atomically(file, to_bytes(answered), private=True)
    weight = min(patients, question.pooled_photos)
    nothing = {name: np.zeros(field.shape) for name, field in question.layout().items()}
    return {**nothing, "photos": weight, "trained": answered.change * (weight / question.pooled_photos)}
