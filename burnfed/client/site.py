"""A site at work on one study: from a question to this site's share of the sum."""

from functools import cached_property

import numpy as np

from burnfed.client.examples import Examples
from burnfed.client.fedavg import answer_moments, answer_round
from burnfed.client.forest import ForestTable, answer_forest
from burnfed.client.holdings import Holdings
from burnfed.client.home import Home
from burnfed.client.personal import personal_bundle
from burnfed.client.snapshot import frozen_samples
from burnfed.client.survey import answer_survey
from burnfed.shared.bundle.contents import Bundle
from burnfed.shared.bundle.model import Model
from burnfed.shared.bundle.storage import save_bundle
from burnfed.shared.data.sample import Sample
from burnfed.shared.features.cache import Cache
from burnfed.shared.features.warming import warm_cache
from burnfed.shared.hardware import on_every_core
from burnfed.shared.models.building import build_network
from burnfed.shared.protocol.forest import ForestQuestion
from burnfed.shared.protocol.messages import Request
from burnfed.shared.protocol.stages import InputMoments, Keep, Prepare, Round, Score, Survey
from burnfed.shared.scoring.cases import cases_of
from burnfed.shared.scoring.counts import count
from burnfed.shared.scoring.outcomes import outcomes_of
from burnfed.shared.study.classes import class_index
from burnfed.shared.study.labels import is_labelled, is_used
from burnfed.shared.study.settings import NetworkTask, Study
from burnfed.shared.terms import Values


class ModelNeeded(Exception):
    """The request refers to a model that this process was never sent."""


class Site:
    """What it keeps in memory only saves time: a new one gives the same answers."""

    def __init__(self, home: Home, study_id: str, study: Study) -> None:
        self.home = home
        self.study_id = study_id
        self.study = study
        self.settings = home.settings()
        samples = frozen_samples(home, study_id)
        cache = Cache(None if self.settings.simulated else home.folder / "cache")
        self.holdings = Holdings(samples, study, cache, home.study_folder(study_id))
        self._table: ForestTable | None = None
        self._model: Model | None = None
        self._examples: tuple[tuple[NetworkTask, str | None], Examples] | None = None

    def answer(self, request: Request) -> Values | None:
        """None where the site has no labels for the question, and so sits it out."""
        holdings = self.holdings
        match question := request.question:
            case Survey():
                return answer_survey(holdings)
            case Prepare():
                warm_cache(filter(is_used, holdings.samples), self.study.encoder.size, holdings.cache)
                return {}
            case InputMoments() | Round() if not self._has_labels(question.task):
                return None
            case InputMoments():
                return answer_moments(self._examples_for(question.task, request), question.features)
            case Round():
                return answer_round(self._examples_for(question.task, request), question)
            case ForestQuestion():
                return answer_forest(self._forest_table(request), question) if self._forest_samples else None
            case Score():
                model = self._model_of(request)
                if question.personal:
                    model = Model(personal_bundle(holdings, model.bundle))
                outcomes = outcomes_of(model, holdings.parts["test"], holdings.cache)
                return count(outcomes, cases_of(outcomes, self.study.seed), len(model.class_names))
            case Keep():
                self._keep(self._model_of(request).bundle)
                return {}

    def _has_labels(self, task: NetworkTask) -> bool:
        taking_part = [*self.holdings.parts["train"], *self.holdings.parts["validation"]]
        return any(is_labelled(sample, task, self.study.classes) for sample in taking_part)

    def _model_of(self, request: Request) -> Model:
        if request.model is not None:
            self._model = Model(request.model)
        if self._model is None or self._model.bundle.digest != request.model_digest:
            raise ModelNeeded
        return self._model

    def _examples_for(self, task: NetworkTask, request: Request) -> Examples:
        key = (task, request.model_digest)
        if self._examples is None or self._examples[0] != key:
            model = self._model_of(request) if request.model_digest else None
            network = build_network(self.study.training(task), self.study.classes)
            self._examples = key, Examples(self.holdings, task, network, model)
        return self._examples[1]

    @cached_property
    def _forest_samples(self) -> list[Sample]:
        """The forest chooses no round, so validation patients grow it too."""
        return [*self.holdings.labelled("forest", "train"), *self.holdings.labelled("forest", "validation")]

    def _forest_table(self, request: Request) -> ForestTable:
        if self._table is None:
            model, samples, study = self._model_of(request), self._forest_samples, self.study

            def row(sample: Sample) -> np.ndarray:
                return model.predict(sample, self.holdings.cache).features(study.forest.features)

            labels = np.array([class_index(study.classes, sample.depth) for sample in samples])
            rows = np.array(list(on_every_core(row, samples)))
            self._table = ForestTable(rows, labels, [sample.content for sample in samples])
        return self._table

    def _keep(self, bundle: Bundle) -> None:
        folder = self.home.model_folder(self.study_id)
        if not folder.exists():
            save_bundle(bundle, folder)
        if self.study.personalises and not (folder / "personal").exists():
            save_bundle(personal_bundle(self.holdings, bundle), folder / "personal")
