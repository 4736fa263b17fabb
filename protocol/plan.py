"""The plan: the one source of every number in a study.

Upper bounds are far above real use. They keep a request from exhausting a site.
"""

import re
import tomllib
from datetime import date
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from wattshed.protocol.errors import InputError
from wattshed.protocol.text import Line, decode, first_problem

MAX_PLAN_BYTES = 64 * 1024
NOT_APPLIANCES = ("mains", "solar", "battery", "other")


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Budget(Section):
    """Differential privacy for one calendar day of a site's readings."""

    epsilon: float = Field(gt=0)
    delta: float = Field(1e-5, gt=0, lt=1)


class About(Section):
    title: Line
    responsible: Line
    contact: Line
    purpose: Line
    lawful_basis: Line
    recipients: Line
    retention_days: int = Field(ge=1, le=36_500)
    approval_days: int = Field(30, ge=1, le=366)


class Data(Section):
    appliances: tuple[str, ...] = Field(
        ("fridge", "dishwasher", "washer", "microwave", "lights"), min_length=1, max_length=32
    )
    interval_s: int = Field(60, ge=5, le=3600)
    first_day: date | None = None
    last_day: date | None = None
    validation_share: float = Field(0.1, gt=0, lt=1)
    test_share: float = Field(0.3, gt=0, lt=1)

    @property
    def appliance_columns(self) -> list[str]:
        return [f"{name}_w" for name in self.appliances]

    @field_validator("appliances")
    @classmethod
    def _are_column_names(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        names = tuple(name.strip().lower().removesuffix("_w") for name in names)
        for name in names:
            if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name) or name in NOT_APPLIANCES:
                raise ValueError(f"holds {name!r}: name a sub-meter's column, as in 'fridge'")
            if names.count(name) > 1:
                raise ValueError(f"names {name!r} twice: remove one")
        return names

    @field_validator("interval_s")
    @classmethod
    def _divides_an_hour(cls, interval_s: int) -> int:
        if 3600 % interval_s:
            raise ValueError("must divide an hour: use 60, 300 or 900, for example")
        return interval_s

    @model_validator(mode="after")
    def _leaves_days_to_train_on(self) -> Self:
        if self.validation_share + self.test_share > 0.9:
            raise ValueError("leaves too little to train on: lower validation_share or test_share")
        if self.first_day and self.last_day and self.first_day > self.last_day:
            raise ValueError("has first_day after last_day: swap them")
        return self


class Model(Section):
    network: Literal["deepar", "lstm"] = "deepar"
    cell: Literal["lstm", "gru"] = "lstm"
    width: int = Field(48, ge=2, le=256)
    window_steps: int = Field(256, ge=8, le=1024)

    @model_validator(mode="after")
    def _has_a_choice_of_cell(self) -> Self:
        if self.network == "lstm" and self.cell != "lstm":
            raise ValueError('has a cell that only network = "deepar" takes: remove it')
        return self


class Training(Section):
    rounds: int = Field(60, ge=1, le=10_000)
    local_steps: int = Field(50, ge=1, le=10_000)
    batch_size: Annotated[int, Field(ge=1, le=1024)] | Literal["all"] = 8
    optimizer: Literal["adam", "sgd"] = "adam"
    learning_rate: float = Field(0.002, gt=0, le=10)
    swap_share: float = Field(0.3, ge=0, le=1)
    simulated_share: float = Field(0.125, ge=0, le=0.9)
    fine_tune_steps: int = Field(600, ge=0, le=100_000)
    target_error: float | None = Field(None, gt=0)
    seed: int = Field(0, ge=0, lt=2**32)

    @field_validator("batch_size", mode="wrap")
    @classmethod
    def _names_both_choices(cls, value: object, check: ValidatorFunctionWrapHandler) -> object:
        try:
            return check(value)
        except ValidationError:
            raise ValueError('should be a whole number from 1 to 1024, or "all"') from None


class Federation(Section):
    site_share: float = Field(1.0, gt=0, le=1)
    quorum: int = Field(2, ge=1)
    deadline_s: float = Field(600, gt=0, le=7 * 86_400)


class Plan(Section):
    task: Literal["disaggregate"]
    privacy: Literal["none"] | Budget
    outputs: tuple[Literal["scores", "traces"], ...] = ("scores",)
    about: About
    data: Data = Data()
    model: Model = Model()
    training: Training = Training()
    federation: Federation = Federation()

    @field_validator("privacy", mode="wrap")
    @classmethod
    def _is_enforceable(cls, value: object, check: ValidatorFunctionWrapHandler) -> object:
        # Refused here, where the analyst's side and the owner's both pass.
        if isinstance(value, dict | Budget):
            raise ValueError(
                "asks for differential privacy, which this version cannot enforce, so the study "
                'will not run. To run without it, and tell owners so, set privacy = "none"'
            )
        if value != "none":
            raise ValueError('should be "none", in quotes')
        return check(value)

    @model_validator(mode="after")
    def _can_see_its_target(self) -> Self:
        if self.training.target_error and "scores" not in self.outputs:
            raise ValueError('training.target_error needs scores: add "scores" to outputs')
        return self


def read_plan(path: Path) -> Plan:
    if path.stat().st_size > MAX_PLAN_BYTES:
        raise InputError(f"{path} is over {MAX_PLAN_BYTES // 1024} KB. Name a plan's TOML file.")
    try:
        return Plan.model_validate(tomllib.loads(decode(path.read_bytes(), path)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}. Mend that line.") from None
    except ValidationError as error:
        raise InputError(f"{path}: {first_problem(error)}.") from None
