"""The standard recipe for disaggregation: all that a study does with a home's readings."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.random import Generator

from wattshed.models.disaggregation.batches import Batch, batches, simulated_examples
from wattshed.models.disaggregation.disaggregator import Disaggregator
from wattshed.models.disaggregation.examples import Examples, Series, cut_examples, without_outliers
from wattshed.models.disaggregation.networks import (
    appliance_of,
    build_network,
    trained_heads,
)
from wattshed.models.disaggregation.prediction import predict
from wattshed.models.disaggregation.scores import SUMS, score_sums
from wattshed.models.schedule import Lesson, fine_tuning_rates, split_by_time
from wattshed.models.training import train
from wattshed.models.weights import load_weights, weights_of
from wattshed.protocol.plan import DisaggregationPlan
from wattshed.protocol.tensors import Array, Tensors
from wattshed.protocol.updates import make_update


@dataclass(frozen=True)
class Outcome:
    """What a home ends a study with."""

    model: Disaggregator
    estimate_w: Array
    test_sums: dict[str, Array]


class Disaggregation:
    """One home's part in one study."""

    def __init__(self, plan: DisaggregationPlan, series: Series, site_seed: int) -> None:
        self.plan = plan
        self.site_seed = site_seed
        self.series = without_outliers(series, plan.data.appliances)
        self.training, self.validation, self.test = split_by_time(series.date, plan.data)
        self.examples = cut_examples(self.series[self.training], plan.model.window_steps)
        self.example_dates = self.examples.date
        self.network = build_network(plan.model, plan.data.appliances)

    def update(self, weights: Tensors, lesson: Lesson, round_number: int) -> Tensors:
        """Train from the shared weights, and give the change, weighted by the data behind it."""
        examples = self.examples[lesson.examples]
        trained, loss = self._train(weights, examples, lesson.rates, round_number)
        metered = dict(zip(self.plan.data.appliances, examples.metered, strict=True))
        sizes = {
            name: len(examples) * bool(metered.get(appliance_of(name) or "", True))
            for name in weights
        }
        return make_update(weights, trained, sizes, loss)

    def validation_sums(self, weights: Tensors) -> Array:
        return self._sums(weights, self.validation)

    def finish(self, shared: Tensors) -> Outcome:
        """Fine-tune, and keep the result for each appliance where validation shows it no worse."""
        variants, improved = {"shared": shared}, np.zeros_like(self.examples.metered)
        if len(self.examples) and (rates := fine_tuning_rates(self.plan)):
            stage = self.plan.most_rounds + 1
            variants["fine_tuned"], _ = self._train(shared, self.examples, rates, stage)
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

    def _train(
        self, weights: Tensors, examples: Examples, rates: list[float], stage: int
    ) -> tuple[Tensors, float]:
        load_weights(self.network, weights)
        stream = batches(examples, self._simulated, self.plan, self._rng(stage))
        loss = train(
            self.network,
            self.network.losses,
            (tuple(map(torch.from_numpy, batch)) for batch in stream),
            rates,
            optimizer_name=self.plan.training.optimizer,
        )
        return weights_of(self.network), loss

    def _sums(self, weights: Tensors, steps: slice) -> Array:
        load_weights(self.network, weights)
        part = self.series[steps]
        trained = trained_heads(self.plan, weights)
        estimate_w = predict(self.network, part.load_w, self.plan.model.window_steps, trained)
        return score_sums(estimate_w, part.appliance_w, self.plan.data.appliances)
