"""A request: the plan and the training code, as the files of one Syft job."""

import hashlib
import json
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import StringConstraints, TypeAdapter, ValidationError

from wattshed.protocol.plan import AnyPlan, Plan, plan_from
from wattshed.protocol.text import first_problem

STUDY_NAME = r"[a-z][a-z0-9-]{0,63}"
StudyName = Annotated[str, StringConstraints(pattern=f"^{STUDY_NAME}$")]
Digest = Annotated[str, StringConstraints(pattern="^[0-9a-f]{64}$")]
Files = dict[str, str]

ENTRY_FILE = "main.py"
PLAN_FILE = "plan.json"
# A version changes only with training, messages or accounting, and voids earlier approvals.
RECIPES = {
    "disaggregate": ("wattshed.models.disaggregation.recipe", 3),
    "forecast": ("wattshed.models.forecasting.recipe", 1),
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


def standard_files(plan: Plan) -> Files:
    """The plan goes with every default spelt out, so an approval binds every number."""
    recipe, version = RECIPES[plan.task]
    entry = (
        '"""Standard Wattshed code. The site runs its own installed copy of this recipe."""\n\n'
        f'RECIPE = "{recipe}"\nVERSION = {version}\n'
    )
    return {ENTRY_FILE: entry, PLAN_FILE: json.dumps(plan.model_dump(mode="json"), indent=1) + "\n"}


def digest_of(files: Files) -> str:
    """One hash over every name and every byte."""
    return hashlib.sha256(json.dumps(files, sort_keys=True).encode()).hexdigest()


@lru_cache  # a site looks before every answer
def _plan_in(text: str) -> AnyPlan:
    return plan_from(TypeAdapter(Any).validate_json(text))


def runnable_plan(files: Files) -> AnyPlan:
    """The plan of a request that a site can run. Raises ValueError with the reason if it cannot."""
    try:
        plan = _plan_in(files.get(PLAN_FILE, ""))
    except ValidationError as error:
        raise ValueError(f"The plan cannot be used: {first_problem(error)}.") from None
    if files != standard_files(plan):
        raise ValueError(
            "This is custom code, or code from another Wattshed version, and the site has no "
            "sandbox to run it in. Submit standard code from the same version."
        )
    return plan
