"""The standard recipe for forecasting: all that a study does with a building's readings."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.random import Generator

from wattshed.models.forecasting.forecaster import Forecast, Forecaster
from wattshed.models.forecasting.history import DAY, History, windows
from wattshed.models.forecasting.networks import build_network
from wattshed.models.forecasting.one_step import StlLSTM
from wattshed.models.forecasting.scores import BASELINES, HORIZONS, SUMS, baselines_w, score_sums
from wattshed.models.forecasting.stl_examples import StlExamples
from wattshed.models.forecasting.views import Views, views_at, with_clock_changes
from wattshed.models.schedule import Lesson, falling_rates, split_by_time
from wattshed.models.training import descend, train
from wattshed.models.weights import as_one_vector, load_weights, weights_of
from wattshed.protocol.plan import ForecastPlan
from wattshed.protocol.tensors import Array, Tensors
from wattshed.protocol.updates import make_update

VALIDATION_ORIGINS = 128
VALIDATED_LEADS = np.array([0, 3, 11, 23])
FINE_TUNING_ORIGINS = 1024
FINE_TUNE_RATE_SHARE = 0.5


class Forecasting:
    """One building's part in one study."""

    def __init__(self, plan: ForecastPlan, history: History, site_seed: int) -> None:
        self.plan = plan
        self.site_seed = site_seed
        self.history = history
        self.network = build_network(plan.model)
        positions = np.arange(len(history))
        training, validation, test = split_by_time(history.dates(positions), plan)
        self.training = history.until(training.stop)
        usable = history.has_enough_before(positions, self.network.view_hours)
        usable &= np.isfinite(history.demand_w)
        self.examples, self.validation, self.test = (
            positions[part][usable[part]] for part in (training, validation, test)
        )
        self._midnights = self.test[(history.first_hour + self.test) % DAY == 0]
        self.example_dates = history.dates(self.examples)
        self._validated = history.until(validation.stop)
        read_w = history.demand_w[: validation.stop]
        self._spread_w = float(np.nanstd(read_w, dtype=float)) if np.isfinite(read_w).any() else 0

    def update(self, weights: Tensors, lesson: Lesson, round_number: int) -> Tensors:
        """Train from the shared weights, and give the change, weighted by the data behind it."""
        trained, loss = self._train(weights, lesson, round_number)
        return make_update(weights, trained, dict.fromkeys(weights, len(lesson.examples)), loss)

    def validation_sums(self, weights: Tensors, most: int = VALIDATION_ORIGINS) -> Array:
        """On a fixed sample of origins: the next hour, and a few leads within the day."""
        sums = np.zeros((len(SUMS), len(HORIZONS)))
        if len(self.validation):
            origins = np.sort(self._rng(0).permutation(self.validation)[:most])
            history, leads = self._validated, VALIDATED_LEADS[: self.network.leads_validated]
            mean_w = Forecaster.of(self.plan, weights).uncalibrated(history, origins, leads)[0][0]
            true_w = windows(history.demand_w, origins, DAY)[:, leads]
            usual_w = baselines_w(history, origins, DAY)[BASELINES[-1]][:, leads]
            for column, part in enumerate((slice(1), slice(1, None))):
                columns = true_w[:, part], mean_w[:, part], usual_w[:, part]
                sums[:, column] = score_sums(*columns, self._spread_w)
        return sums

    def fine_tuned(self, shared: Tensors) -> Tensors:
        """The building's own weights, unless they do worse on its validation days."""
        training = self.plan.training
        rates = falling_rates(
            training.learning_rate * FINE_TUNE_RATE_SHARE, training.fine_tune_steps
        )
        if not (len(self.examples) and rates):
            return shared
        lesson = Lesson(np.arange(len(self.examples)), rates)
        tuned, _ = self._train(shared, lesson, self.plan.most_rounds + 1)
        if not all(np.isfinite(tensor).all() for tensor in tuned.values()):
            return shared
        before, after = (
            self.validation_sums(weights, FINE_TUNING_ORIGINS)[
                SUMS.index("share_of_baseline")
            ].sum()
            for weights in (shared, tuned)
        )
        return tuned if after <= before else shared

    def shared_sums(self, weights: Tensors) -> Array:
        """On the test days."""
        return self.test_sums(weights, weights)["shared"]

    def test_sums(self, shared: Tensors, own: Tensors) -> Tensors:
        """For both models and each baseline: every next hour, and each day from its midnight."""
        names = ("shared", "fine_tuned", *BASELINES)
        sums = {name: np.zeros((len(SUMS), len(HORIZONS))) for name in names}
        if not len(self.test):
            return sums
        from_shared = self._test_forecasts(shared)
        from_own = from_shared if own is shared else self._test_forecasts(own)
        for column, (origins, hours) in enumerate([(self.test, 1), (self._midnights, DAY)]):
            if not len(origins):
                continue
            true_w = windows(self.history.demand_w, origins, hours)
            simple_w = baselines_w(self.history, origins, hours)
            measures = simple_w[BASELINES[-1]], self._spread_w
            for name, mean_w in simple_w.items():
                sums[name][:, column] = score_sums(true_w, mean_w, *measures)
            for name, found in (("shared", from_shared[column]), ("fine_tuned", from_own[column])):
                covered = (found.p10_w <= true_w) & (true_w <= found.p90_w)
                sums[name][:, column] = score_sums(true_w, found.mean_w, *measures, covered)
        return sums

    def _test_forecasts(self, weights: Tensors) -> tuple[Forecast, Forecast]:
        """Of every next hour, and of each day, whose first hour is among those."""
        forecaster = Forecaster.of(self.plan, weights)
        hourly = forecaster.forecast(self.history, self.test, 1)
        daily = Forecast(*(one[np.isin(self.test, self._midnights)] for one in hourly))
        if len(self._midnights):
            daily = forecaster.extended(daily, self.history, self._midnights, DAY)
        return hourly, daily

    def _rng(self, stage: int) -> Generator:
        return np.random.default_rng([self.plan.training.seed, self.site_seed, stage])

    def _draws(self, examples: Array, rng: Generator) -> Iterator[Array]:
        size = min(self.plan.training.batch_size, len(examples))
        while True:
            yield rng.choice(examples, size, replace=False)

    def _views_of(self, examples: Array) -> Views:
        return views_at(self.training, self.examples[examples], self.network.view_hours)[0]

    @cached_property
    def _stl_examples(self) -> StlExamples:
        assert isinstance(self.network, StlLSTM)
        return StlExamples(self.network, len(self.examples), self._views_of)

    def _train_stl(self, lesson: Lesson, rng: Generator) -> float:
        (examples := self._stl_examples).prepare(lesson.examples)

        def loss_and_gradient(batch: Array) -> tuple[float, Array]:
            loss, (gradient,) = examples.gradients(self._vector, batch[None])
            return loss, gradient

        batches, optimizer = self._draws(lesson.examples, rng), self.plan.training.optimizer
        return descend(self._vector, loss_and_gradient, batches, lesson.rates, optimizer)

    def _train_by_autograd(self, lesson: Lesson, rng: Generator) -> float:
        batches: Iterator[Views] = map(self._views_of, self._draws(lesson.examples, rng))
        if self.plan.model.network == "lstm":
            batches = (with_clock_changes(views, rng) for views in batches)
        return train(
            self.network,
            lambda network, *views: network.losses(Views(*views), rng),
            batches,
            lesson.rates,
            self.plan.training.optimizer,
        )

    @cached_property
    def _vector(self) -> Array:
        return as_one_vector(list(self.network.parameters()))

    def _train(self, weights: Tensors, lesson: Lesson, stage: int) -> tuple[Tensors, float]:
        load_weights(self.network, weights)
        steps = self._train_stl if isinstance(self.network, StlLSTM) else self._train_by_autograd
        loss = steps(lesson, self._rng(stage))
        return weights_of(self.network), loss
