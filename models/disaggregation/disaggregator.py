"""A trained model that splits a load into appliances."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import BaseModel

from wattshed.models.disaggregation.networks import build_network, trained_heads
from wattshed.models.disaggregation.prediction import predict, within_load
from wattshed.models.model_file import Stored
from wattshed.models.weights import load_weights, weights_of
from wattshed.protocol.plan import DisaggregationModel, DisaggregationPlan
from wattshed.protocol.tensors import Array, Tensors, flattened, flaw_in, shapes_of, under


class Description(BaseModel):
    model: DisaggregationModel
    interval_s: int
    variant_by_appliance: dict[str, str | None]  # None where no home trained it


@dataclass(frozen=True)
class Disaggregator:
    """One network with one or more variants of its weights. Each appliance uses one variant."""

    description: Description
    variants: dict[str, Tensors]

    @classmethod
    def of(cls, plan: DisaggregationPlan, variants: dict[str, Tensors], chosen: list[str]) -> Self:
        trained = {name: trained_heads(plan, weights) for name, weights in variants.items()}
        usable = [name if trained[name][column] else None for column, name in enumerate(chosen)]
        description = Description(
            model=plan.model,
            interval_s=plan.data.interval_s,
            variant_by_appliance=dict(zip(plan.data.appliances, usable, strict=True)),
        )
        return cls(description, {name: variants[name] for name in filter(None, usable)})

    @classmethod
    def shared(cls, plan: DisaggregationPlan, weights: Tensors) -> Self:
        return cls.of(plan, {"shared": weights}, ["shared"] * len(plan.data.appliances))

    @property
    def appliances(self) -> list[str]:
        return list(self.description.variant_by_appliance)

    @property
    def untrained(self) -> list[str]:
        return [name for name, use in self.description.variant_by_appliance.items() if use is None]

    def estimate(self, load_w: Array) -> Array:
        """[steps] to [steps, appliances] of watts. An untrained appliance is unknown."""
        model = self.description.model
        network = build_network(model, self.appliances)
        chosen = np.array(list(self.description.variant_by_appliance.values()))
        estimate_w = np.full((len(load_w), len(chosen)), np.nan, np.float32)
        trained = np.isin(self.appliances, self.untrained, invert=True)
        for name, weights in self.variants.items():
            load_weights(network, weights)
            columns = chosen == name
            estimate_w[:, columns] = predict(network, load_w, model.window_steps, trained)[
                :, columns
            ]
        return within_load(estimate_w, load_w)

    def stored(self) -> Stored:
        return Stored(self.description.model_dump(mode="json"), flattened(self.variants))

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        """Raises ValueError for weights that do not fit."""
        description = Description.model_validate(stored.description)
        chosen = description.variant_by_appliance
        shapes = shapes_of(weights_of(build_network(description.model, list(chosen))))
        variants = {name: under(name, stored.tensors) for name in filter(None, chosen.values())}
        for weights in variants.values():
            if flaw := flaw_in(weights, shapes):
                raise ValueError(flaw)
        return cls(description, variants)
