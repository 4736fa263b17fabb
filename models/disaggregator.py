"""A trained model, and its file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from wattshed.models.networks import build_network, load_weights, trained_heads, weights_of
from wattshed.models.prediction import predict, within_load
from wattshed.protocol.errors import InputError
from wattshed.protocol.files import Record, write_whole
from wattshed.protocol.plan import Model, Plan
from wattshed.protocol.tensors import Array, Tensors, flaw_in, shapes_of


class Description(Record):
    model: Model
    interval_s: int
    variant_by_appliance: dict[str, str | None]  # None where no home trained it


@dataclass(frozen=True)
class Disaggregator:
    """One network with one or more variants of its weights. Each appliance uses one variant."""

    description: Description
    variants: dict[str, Tensors]

    @classmethod
    def of(cls, plan: Plan, variants: dict[str, Tensors], chosen: list[str]) -> Self:
        trained = {name: trained_heads(plan, weights) for name, weights in variants.items()}
        usable = [name if trained[name][column] else None for column, name in enumerate(chosen)]
        description = Description(
            model=plan.model,
            interval_s=plan.data.interval_s,
            variant_by_appliance=dict(zip(plan.data.appliances, usable, strict=True)),
        )
        return cls(description, {name: variants[name] for name in filter(None, usable)})

    @classmethod
    def shared(cls, plan: Plan, weights: Tensors) -> Self:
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

    def save(self, path: Path) -> None:
        tensors = {
            f"{variant}/{name}": tensor
            for variant, weights in self.variants.items()
            for name, tensor in weights.items()
        }
        metadata = {"wattshed": self.description.model_dump_json()}
        write_whole(path, safetensors.numpy.save(tensors, metadata))

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with safe_open(path, "numpy") as file:
                description = Description.model_validate_json((file.metadata() or {})["wattshed"])
                chosen = description.variant_by_appliance
                shapes = shapes_of(weights_of(build_network(description.model, list(chosen))))
                variants = {
                    variant: {name: file.get_tensor(f"{variant}/{name}") for name in shapes}
                    for variant in set(filter(None, chosen.values()))
                }
            if any(flaw_in(weights, shapes) for weights in variants.values()):
                raise ValueError(path)
        except (SafetensorError, KeyError, TypeError, ValueError):
            raise InputError(
                f"{path} is damaged, or not a model of this Wattshed version. "
                "Give --model the folder of a finished study or of a site that took part."
            ) from None
        return cls(description, variants)
