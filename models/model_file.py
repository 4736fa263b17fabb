"""A model file: one model for each cluster, and the typical weeks that pick among them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from wattshed.models.curves import nearest
from wattshed.models.forecasting.history import WEEK
from wattshed.protocol.errors import InputError
from wattshed.protocol.files import Record, write_whole
from wattshed.protocol.tensors import Array, Tensors, flattened, flaw_in, under

WEEKS = "typical_weeks"
COMMANDS = {"disaggregate": "splits a load into appliances", "forecast": "forecasts demand"}


class Contents(Record):
    task: Literal["disaggregate", "forecast"]
    descriptions: list[dict[str, Any]]


@dataclass(frozen=True)
class Stored:
    """One model, in the form that its task's class reads and writes."""

    description: dict[str, Any]
    tensors: Tensors


@contextmanager
def reading_model(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except SafetensorError, KeyError, TypeError, ValueError:
        raise InputError(
            f"{path} is damaged, or not a model of this Wattshed version. "
            "Give --model the folder of a finished study or of a site that took part."
        ) from None


@dataclass(frozen=True)
class ModelFile:
    task: Literal["disaggregate", "forecast"]
    models: list[Stored]
    typical_weeks: Array = field(default_factory=lambda: np.zeros((1, WEEK)))

    def matching(self, typical_week: Callable[[], Array]) -> Stored:
        """The model of the cluster that a building is most like. Nothing leaves the machine."""
        return self.models[len(self.models) > 1 and nearest(typical_week(), self.typical_weeks)]

    def save(self, path: Path) -> None:
        tensors = flattened({str(n): model.tensors for n, model in enumerate(self.models)})
        contents = Contents(task=self.task, descriptions=[one.description for one in self.models])
        metadata = {"wattshed": contents.model_dump_json()}
        write_whole(path, safetensors.numpy.save(tensors | {WEEKS: self.typical_weeks}, metadata))

    @classmethod
    def load(cls, path: Path, task: str) -> Self:
        with reading_model(path), safe_open(path, "numpy") as file:
            contents = Contents.model_validate_json((file.metadata() or {})["wattshed"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            count = len(contents.descriptions)
            if not count or flaw_in({WEEKS: tensors[WEEKS]}, {WEEKS: (count, WEEK)}):
                raise ValueError(path)
        if contents.task != task:
            raise InputError(
                f"{path} holds a model that {COMMANDS[contents.task]}. Use it with `wattshed "
                f'{contents.task}`, or give --model a study with task = "{task}".'
            )
        models = [
            Stored(one, under(str(n), tensors)) for n, one in enumerate(contents.descriptions)
        ]
        return cls(contents.task, models, tensors[WEEKS])
