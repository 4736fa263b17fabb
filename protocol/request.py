"""A request: the plan and the training code, as the files of one Syft job."""

import hashlib
import json
import math
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints, TypeAdapter, ValidationError

from wattshed.protocol.plan import AnyPlan, Plan, plan_from
from wattshed.protocol.tensors import Shapes
from wattshed.protocol.text import first_problem

STUDY_NAME = r"[a-z][a-z0-9-]{0,63}"
StudyName = Annotated[str, StringConstraints(pattern=f"^{STUDY_NAME}$")]
Digest = Annotated[str, StringConstraints(pattern="^[0-9a-f]{64}$")]
Files = dict[str, str]

ENTRY_FILE = "main.py"
PLAN_FILE = "plan.json"
SHAPES_FILE = "tensors.json"  # all that custom code may return
MAX_CUSTOM_NUMBERS = 4_000_000
# A version changes only with training, messages or accounting, and voids earlier approvals.
RECIPES = {
    "disaggregate": ("wattshed.models.disaggregation.recipe", 5),
    "forecast": ("wattshed.models.forecasting.recipe", 3),
}


@dataclass(frozen=True)
class Standing:
    """How a request stands at one site, as its analyst may know it."""

    state: Literal["sent", "waiting", "approved", "refused", "finished"]
    reason: str = ""


def revision_of(study: str) -> tuple[str, int]:
    """A study whose plan changes is submitted again under its name plus `v2`, `v3` and so on."""
    revised = re.fullmatch(r"(.*-[0-9a-f]+)v(\d+)", study)
    return (revised[1], int(revised[2])) if revised else (study, 1)


def next_revision(study: str) -> str:
    first, number = revision_of(study)
    return f"{first}v{number + 1}"


@lru_cache
def _plan_file(plan: Plan) -> Files:
    """The plan goes with every default spelt out, so an approval binds every number."""
    return {PLAN_FILE: json.dumps(plan.model_dump(mode="json"), indent=1) + "\n"}


def standard_files(plan: Plan) -> Files:
    recipe, version = RECIPES[plan.task]
    entry = (
        '"""Standard Wattshed code. The site runs its own installed copy of this recipe."""\n\n'
        f'RECIPE = "{recipe}"\nVERSION = {version}\n'
    )
    return {ENTRY_FILE: entry} | _plan_file(plan)


def custom_files(plan: Plan, code: str, shapes: Shapes) -> Files:
    return {
        ENTRY_FILE: code,
        SHAPES_FILE: json.dumps(dict(shapes), sort_keys=True) + "\n",
    } | _plan_file(plan)


_TensorName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_.]{1,200}$")]
_Shape = Annotated[
    tuple[Annotated[int, Field(ge=1, le=MAX_CUSTOM_NUMBERS)], ...], Field(max_length=8)
]
_SHAPES = TypeAdapter[dict[str, tuple[int, ...]]](
    Annotated[dict[_TensorName, _Shape], Field(min_length=1, max_length=1000)]
)


def numbers_in(shapes: dict[str, tuple[int, ...]]) -> int:
    return sum(map(math.prod, shapes.values()))


def declared_shapes(files: Files) -> dict[str, tuple[int, ...]]:
    """Raises ValueError with the reason if they cannot be used."""
    try:
        shapes = _SHAPES.validate_json(files.get(SHAPES_FILE, ""))
    except ValidationError as error:
        raise ValueError(f"The declared tensors cannot be used: {first_problem(error)}.") from None
    if numbers_in(shapes) > MAX_CUSTOM_NUMBERS:
        raise ValueError(f"The network has over {MAX_CUSTOM_NUMBERS:,} weights. Make it smaller.")
    return shapes


def digest_of(files: Files) -> str:
    """One hash over every name and every byte."""
    return hashlib.sha256(json.dumps(files, sort_keys=True).encode()).hexdigest()


@lru_cache  # a site looks before every answer
def plan_in(text: str) -> AnyPlan:
    return plan_from(TypeAdapter(Any).validate_json(text))


def runnable_plan(files: Files) -> AnyPlan:
    """The plan of a request that a site can run. Raises ValueError with the reason if it cannot."""
    try:
        plan = plan_in(files.get(PLAN_FILE, ""))
    except ValidationError as error:
        raise ValueError(f"The plan cannot be used: {first_problem(error)}.") from None
    expected = standard_files(plan)
    if plan.custom:
        expected = custom_files(plan, files.get(ENTRY_FILE, ""), declared_shapes(files))
    if files != expected:
        raise ValueError(
            "This code is from another Wattshed version, or is custom code that its plan does not "
            "declare. Submit it from the same version, with a [custom] section if it is your own."
        )
    return plan
