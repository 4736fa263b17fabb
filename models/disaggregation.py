"""The standard recipe for disaggregation: all that a study does with a home's readings."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from wattshed.models.batches import Batch, batches, simulated_examples
from wattshed.models.disaggregator import Disaggregator
from wattshed.models.examples import Series, cut_examples, split_by_time, without_outliers
from wattshed.models.networks import (
    appliance_of,
    build_network,
    load_weights,
    trained_heads,
    weights_of,
)
from wattshed.models.prediction import predict
from wattshed.models.scores import SUMS, score_sums
from wattshed.models.training import decayed, train
from wattshed.protocol.plan import Plan
from wattshed.protocol.tensors import Array, Tensors
from wattshed.protocol.updates import make_update

FINE_TUNE_RATE_SHARE = 0.5


@dataclass(frozen=True)
class Outcome:
    """What a home ends a study with."""

    model: Disaggregator
    estimate_w: Array
    test_sums: dict[str, Array]


class Disaggregation:
    """One home's part in one study."""

    def __init__(self, plan: Plan, series: Series, site_seed: int) -> None:
        self.plan = plan
        self.site_seed = site_seed
        self.series = without_outliers(series, plan.data.appliances)
        training, self.validation, self.test = split_by_time(len(series), plan.data)
        self.examples = cut_examples(self.series[training], plan.model.window_steps)
        self.network = build_network(plan.model, plan.data.appliances)

    def update(self, weights: Tensors, round_number: int) -> Tensors:
        """Train from the shared weights, and give the change, weighted by the data behind it."""
        training = self.plan.training
        rate = decayed(training.learning_rate, (round_number - 1) / training.rounds)
        trained, loss = self._train(weights, [rate] * training.local_steps, round_number)
        metered = dict(zip(self.plan.data.appliances, self.examples.metered, strict=True))
        sizes = {
            name: len(self.examples) * bool(metered.get(appliance_of(name) or "", True))
            for name in weights
        }
        return make_update(weights, trained, sizes, loss)

    def validation_sums(self, weights: Tensors) -> Array:
        return self._sums(weights, self.validation)

    def finish(self, shared: Tensors) -> Outcome:
        """Fine-tune, and keep the result for each appliance where validation shows it no worse."""
        variants, improved = {"shared": shared}, np.zeros_like(self.examples.metered)
        training = self.plan.training
        if len(self.examples) and (steps := training.fine_tune_steps):
            rate = training.learning_rate * FINE_TUNE_RATE_SHARE
            rates = [decayed(rate, step / steps) for step in range(steps)]
            variants["fine_tuned"], _ = self._train(shared, rates, training.rounds + 1)
            before, after = (
                self.validation_sums(weights)[SUMS.index("error_w")]
                for weights in variants.values()
            )
            finite = all(np.isfinite(tensor).all() for tensor in variants["fine_tuned"].values())
            no_worse = (after <= before) | ~trained_heads(self.plan, shared)
            improved = self.examples.metered & no_worse & finite
        chosen = ["fine_tuned" if better else "shared" for better in improved]
        model = Disaggregator.of(self.plan, variants, chosen)
        test = self.series[self.test]
        own_sums = score_sums(model.estimate(test.load_w), test.appliance_w, model.appliances)
        test_sums = {"shared": self._sums(shared, self.test), "fine_tuned": own_sums}
        return Outcome(model, model.estimate(self.series.load_w), test_sums)

    def _rng(self, stage: int) -> Generator:
        return np.random.default_rng([self.plan.training.seed, self.site_seed, stage])

    @cached_property
    def _simulated(self) -> Batch | None:
        wanted = self.plan.training.simulated_share
        return simulated_examples(self.plan, self._rng(0)) if wanted else None

    def _train(self, weights: Tensors, rates: list[float], stage: int) -> tuple[Tensors, float]:
        load_weights(self.network, weights)
        stream = batches(self.examples, self._simulated, self.plan, self._rng(stage))
        loss = train(self.network, stream, rates, optimizer_name=self.plan.training.optimizer)
        return weights_of(self.network), loss

    def _sums(self, weights: Tensors, steps: slice) -> Array:
        load_weights(self.network, weights)
        part = self.series[steps]
        trained = trained_heads(self.plan, weights)
        estimate_w = predict(self.network, part.load_w, self.plan.model.window_steps, trained)
        return score_sums(estimate_w, part.appliance_w, self.plan.data.appliances)
