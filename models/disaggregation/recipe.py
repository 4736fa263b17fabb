"""The standard recipe for disaggregation: all that a study does with a home's readings."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from numpy.random import Generator

from wattshed.models.appliances import SIMULATED
from wattshed.models.disaggregation.batches import batches
from wattshed.models.disaggregation.calibration import appliance_of, calibrated, with_standby
from wattshed.models.disaggregation.disaggregator import SHARED, Disaggregator
from wattshed.models.disaggregation.examples import (
    Examples,
    Series,
    cut_examples,
    window_steps_of,
    without_outliers,
)
from wattshed.models.disaggregation.networks import Network, build_network
from wattshed.models.disaggregation.scores import SUMS
from wattshed.models.disaggregation.simulated import SimulatedHomes
from wattshed.models.disaggregation.starting import starting_weights
from wattshed.models.schedule import Lesson, falling_rates, split_by_time
from wattshed.models.training import train
from wattshed.models.weights import load_weights, weights_of
from wattshed.protocol.plan import DisaggregationPlan
from wattshed.protocol.tensors import Array, Tensors, flaw_in, shapes_of
from wattshed.protocol.updates import make_update

SIMULATED_HOMES = 120
WINDOWS_A_SIMULATED_HOME = 6
SIMULATION_FOR_ITSELF = 0.25  # a model that stays here need not suit other homes
MOST_LOCAL_STEPS = 3  # times the fine-tuning's, so that a long study's finish stays short


@dataclass(frozen=True)
class Outcome:
    """What a home ends a study with."""

    model: Disaggregator
    test_sums: dict[str, Array]  # of each variant, and of the mix that is `kept`


class Disaggregation:
    """One home's part in one study."""

    def __init__(self, plan: DisaggregationPlan, series: Series, site_seed: int) -> None:
        self.plan = plan
        self.site_seed = site_seed
        self.series = without_outliers(series, plan.data.appliances)
        self.training, self.validation, self.test = split_by_time(series.date, plan)
        self.window_steps = window_steps_of(plan.model, plan.data.interval_s)
        self.examples = cut_examples(self.series[self.training], self.window_steps)
        self.example_dates = self.examples.date
        self.network = build_network(plan.model, plan.data.appliances)

    def update(self, weights: Tensors, lesson: Lesson, round_number: int) -> Tensors:
        """Train from the shared weights, and give the change, weighted by the data behind it."""
        examples = self.examples[lesson.examples]
        trained, loss = self.trained(weights, examples, lesson.rates, round_number, to_share=True)
        # A head that only the simulator taught here must not dilute what real meters teach.
        sizes = {None: len(examples)} | dict.fromkeys(SIMULATED, int(bool(self._simulated)))
        metered = np.compress(examples.metered, self.plan.data.appliances).tolist()
        sizes |= dict.fromkeys(metered, len(examples))
        by_tensor = {name: sizes.get(appliance_of(name), 0) for name in weights}
        return make_update(weights, trained, by_tensor, loss)

    def validation_sums(self, weights: Tensors) -> Array:
        model = Disaggregator.shared(self.plan, weights)
        return model.sums(self.series[self.validation], for_calibration=True)

    def shared_sums(self, weights: Tensors) -> Array:
        """On the test days."""
        return Disaggregator.shared(self.plan, weights).sums(self.series[self.test])

    def finish(self, shared: Tensors) -> Outcome:
        """Keep, for each appliance that the home meters, the variant that validates best."""
        plan, appliances = self.plan, self.plan.data.appliances
        variants, errors_w = self._own_variants(shared) | {SHARED: shared}, []
        for name, weights in variants.items():
            weights = with_standby(weights, self.examples.appliance_w, appliances)
            sums = self.validation_sums(weights)
            variants[name] = calibrated(weights, sums, appliances, plan.data.interval_s)
            usable = np.isin(appliances, Disaggregator.shared(plan, weights).trained)
            errors_w.append(np.where(usable, sums[SUMS.index("error_w")], np.inf))

        def using(choice: Array | str) -> Disaggregator:
            chosen = np.where(self.examples.metered & np.isin(choice, [*variants]), choice, SHARED)
            return Disaggregator.of(plan, variants, chosen.tolist())

        model = using(np.array([*variants])[np.argmin(errors_w, axis=0)])
        scored = {name: using(name) for name in variants}
        scored |= {SHARED: Disaggregator.shared(plan, shared), "kept": model}
        test_sums = {name: one.sums(self.series[self.test]) for name, one in scored.items()}
        return Outcome(model, {"fine_tuned": test_sums[SHARED]} | test_sums)

    def _own_variants(self, shared: Tensors) -> dict[str, Tensors]:
        """Local is what the home could have had alone, from as many steps up to a limit."""
        training, stage = self.plan.training, self.plan.most_rounds + 1
        if not (len(self.examples) and (tuning_steps := training.fine_tune_steps)):
            return {}
        all_steps = training.rounds * training.local_steps + tuning_steps
        courses = {
            "fine_tuned": (shared, tuning_steps),
            "local": (starting_weights(self.plan), min(all_steps, MOST_LOCAL_STEPS * tuning_steps)),
        }
        variants = {}
        for name, (start, steps) in courses.items():
            rates = falling_rates(training.learning_rate, steps)
            variants[name], _ = self.trained(start, self.examples, rates, stage, to_share=False)
        return {name: one for name, one in variants.items() if not flaw_in(one, shapes_of(shared))}

    def _rng(self, stage: int) -> Generator:
        return np.random.default_rng([self.plan.training.seed, self.site_seed, stage])

    @cached_property
    def _simulated(self) -> SimulatedHomes | None:
        if not self.plan.training.simulated_share:
            return None
        steps, interval_s = WINDOWS_A_SIMULATED_HOME * self.window_steps, self.plan.data.interval_s
        return SimulatedHomes(
            self._rng(0), homes=SIMULATED_HOMES, steps=steps, interval_s=interval_s
        )

    def trained(
        self,
        weights: Tensors,
        examples: Examples,
        rates: list[float],
        stage: int,
        *,
        to_share: bool,
    ) -> tuple[Tensors, float]:
        """The weights after these steps, and their mean loss."""
        load_weights(self.network, weights)
        share = self.plan.training.simulated_share * (1 if to_share else SIMULATION_FOR_ITSELF)
        stream = batches(examples, self._simulated, share, self.plan, self._rng(stage))
        loss = train(
            self.network,
            partial(Network.losses, interval_s=self.plan.data.interval_s),
            (tuple(map(torch.from_numpy, batch)) for batch in stream),
            rates,
            optimizer_name=self.plan.training.optimizer,
        )
        return weights_of(self.network), loss
