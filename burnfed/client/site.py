"""A site at work on one study: from a question to this site's share of the sum."""

import numpy as np

from burnfed.client.calibration import answer_calibration
from burnfed.client.examples import Examples
from burnfed.client.fedavg import answer_moments, answer_round
from burnfed.client.forest import ForestTable, answer_forest
from burnfed.client.holdings import Holdings
from burnfed.client.home import Home
from burnfed.client.personal import personal_bundle
from burnfed.client.policy import Policy
from burnfed.client.privacy.noised_answers import answer_round_privately, noised_patients
from burnfed.client.privacy.withdrawal import note_use, site_cache, without_withdrawn
from burnfed.client.refusal import Refusal, SittingOut
from burnfed.client.snapshot import frozen_samples
from burnfed.client.survey import answer_survey
from burnfed.shared.bundle.building import build_network
from burnfed.shared.bundle.contents import Bundle
from burnfed.shared.bundle.model import Model
from burnfed.shared.bundle.storage import save_bundle
from burnfed.shared.classes import class_index
from burnfed.shared.data.sample import Sample
from burnfed.shared.features.warming import warm_cache
from burnfed.shared.hardware import on_every_core
from burnfed.shared.lazy import cached_property
from burnfed.shared.protocol.calibration import CalibrationQuestion
from burnfed.shared.protocol.forest import ForestQuestion
from burnfed.shared.protocol.messages import Request
from burnfed.shared.protocol.stages import InputMoments, Keep, Prepare, Round, Score, Survey
from burnfed.shared.scoring.cases import cases_by_both_rules
from burnfed.shared.scoring.counts import Counts, count
from burnfed.shared.scoring.outcomes import outcomes_of
from burnfed.shared.study.labels import is_used
from burnfed.shared.study.settings import Study
from burnfed.shared.tasks import NetworkTask, Task
from burnfed.shared.terms import Values


class Site:
    """What it keeps in memory only saves time: a new one gives the same answers."""

    def __init__(
        self, home: Home, study_id: str, study: Study, policy: Policy, withdrawn: frozenset[str]
    ) -> None:
        self.home = home
        self.study_id = study_id
        self.study = study
        self.policy = policy
        self.withdrawn = withdrawn
        samples = without_withdrawn(frozen_samples(home, study_id), withdrawn)
        self.holdings = Holdings(samples, study, site_cache(home), home.study_folder(study_id))
        self._model: Model | None = None
        self._examples: tuple[tuple[NetworkTask, str | None], Examples] | None = None
        self._scored: tuple[tuple[str | None, bool], Counts] | None = None
        self._table: ForestTable | None = None

    def answer(self, request: Request) -> Values:
        """Raises SittingOut where the site takes no part in the question's topic."""
        holdings, question = self.holdings, request.question
        if request.model is not None:
            self._model = Model(request.model)
        if self.study.privacy and not isinstance(question, Survey | Prepare | Round | Keep):
            raise Refusal("budget", f"'{question.kind}' cannot be noised.")
        for task in question.labels_used:
            self.require_part(task)
        if question.labels_used:
            only_test = isinstance(question, Score) and not question.personal
            note_use(self.home, self.study_id, self.study, holdings.samples, only_test=only_test)
        match question:
            case Survey():
                noised = self._noised_patients if self.study.privacy else None
                return answer_survey(holdings, question, self.require_part, self.policy.fewest_sites, noised)
            case Prepare():
                warm_cache(filter(is_used, holdings.samples), self.study.encoder.size, holdings.cache)
                return {}
            case InputMoments():
                return answer_moments(self._examples_for(question.task, request), question.features)
            case Round():
                examples = self._examples_for(question.task, request)
                if self.study.privacy:
                    return answer_round_privately(self.home, examples, question, request.subject, self.policy)
                return answer_round(examples, question)
            case ForestQuestion():
                return answer_forest(self._forest_table(request), question)
            case CalibrationQuestion():
                values = answer_calibration(holdings, self._model_of(request), question)
                if values is None:
                    raise SittingOut
                return values
            case Score():
                return self._score(request, question)
            case Keep():
                self._keep(self._model_of(request).bundle)
                return {}

    def require_part(self, task: Task) -> None:
        """Under differential privacy, even whether the site has labels goes by the noised numbers."""
        holdings, private = self.holdings, self.study.privacy
        patients = self._noised_patients.get(task, 0) if private else holdings.patients(task)
        held = patients > 0 if private else any(holdings.labelled(task, part) for part in holdings.parts)
        if task not in self.study.tasks or not held:
            raise SittingOut
        if task not in self.policy.tasks:
            raise SittingOut("tasks")
        if patients < self.policy.min_patients:
            raise SittingOut("min_patients")

    @cached_property
    def _noised_patients(self) -> dict[Task, int]:
        return noised_patients(self.home, self.holdings, self.policy)

    def _model_of(self, request: Request) -> Model:
        if self._model is None or self._model.bundle.digest != request.model_digest:
            raise Refusal("model-needed")
        return self._model

    def _examples_for(self, task: NetworkTask, request: Request) -> Examples:
        key = (task, request.model_digest)
        if self._examples is None or self._examples[0] != key:
            model = self._model_of(request) if request.model_digest else None
            network = build_network(self.study.training(task), self.study.classes)
            self._examples = key, Examples(self.holdings, task, network, model)
        return self._examples[1]

    def _forest_table(self, request: Request) -> ForestTable:
        if self._table is None:
            holdings, study, model = self.holdings, self.study, self._model_of(request)
            # The forest chooses no round, so validation patients grow it too.
            samples = [*holdings.labelled("forest", "train"), *holdings.labelled("forest", "validation")]

            def row(sample: Sample) -> np.ndarray:
                return model.predict(sample, holdings.cache).features(study.forest.features)

            labels = np.array([class_index(study.classes, sample.depth) for sample in samples])
            rows = np.array(list(on_every_core(row, samples)))
            self._table = ForestTable(rows, labels, [sample.content for sample in samples])
        return self._table

    def _score(self, request: Request, question: Score) -> Values:
        key = (request.model_digest, question.personal)
        if self._scored is None or self._scored[0] != key:
            model = self._model_of(request)
            if question.personal:
                model = Model(personal_bundle(self.holdings, model.bundle))
            outcomes = outcomes_of(model, self.holdings.parts["test"], self.holdings.cache)
            self._scored = (
                key,
                count(outcomes, cases_by_both_rules(outcomes, self.study.seed), len(model.class_names)),
            )
        counts = {name: self._scored[1][name] for name in question.layout()}
        # A site with nothing to add must not pass for one of the sites that hide the others.
        if not any(values.any() for values in counts.values()):
            raise SittingOut
        return counts

    def _keep(self, bundle: Bundle) -> None:
        folder = self.home.model_folder(self.study_id)
        if not folder.exists():
            save_bundle(bundle, folder)
        if self.study.personalises and not (folder / "personal").exists():
            save_bundle(personal_bundle(self.holdings, bundle), folder / "personal")
