"""A study that carries an earlier one's models and clusters on to new dates."""

from datetime import date, timedelta
from pathlib import Path

from wattshed.models.model_file import ModelFile
from wattshed.orchestrator.clusters import Membership, Models
from wattshed.orchestrator.custom import code_beside, first_weights
from wattshed.orchestrator.study import START_MODEL_FILE, Study
from wattshed.protocol.errors import InputError
from wattshed.protocol.plan import AnyPlan, edited, parse_plan, plan_text
from wattshed.protocol.sections import Data

Dates = dict[str, date | None]  # None takes a key out of the plan


def _following_dates(data: Data, first_day: date | None, last_day: date | None) -> Dates:
    """By default from the day after the earlier study's last, and for as long again."""
    first_day = first_day or (data.last_day + timedelta(1) if data.last_day else data.first_day)
    if first_day and data.first_day and data.last_day:
        last_day = last_day or first_day + (data.last_day - data.first_day)
    return {"first_day": first_day, "last_day": last_day, "first_test_day": None}


def _earlier_models(path: Path, plan: AnyPlan) -> Models:
    from wattshed.models.tasks import weights_to_continue  # loads torch

    if plan.custom:
        raise InputError(
            "A study with custom code cannot be continued. Use `study new --plan` alone."
        )
    try:
        models = ModelFile.load(path, plan.task).models
        return {cluster: weights_to_continue(plan, one) for cluster, one in enumerate(models)}
    except ValueError, InputError:
        raise InputError(
            f"The plan does not fit the model in {path}. To continue a study, keep its task, its "
            "[model] section, and any appliances and interval_s."
        ) from None


def continue_study(
    folder: Path,
    earlier: Study,
    plan: Path | None = None,
    *,
    first_day: date | None = None,
    last_day: date | None = None,
) -> Study:
    """It has the earlier study's analyst and sites, and needs approvals of its own."""
    if earlier.results() is None:
        raise InputError(f"{earlier.folder} has not finished. Run it before you continue it.")
    source = plan or earlier.plan_path
    text = plan_text(source)
    data = parse_plan(text, source).data
    given = {"first_day": first_day, "last_day": last_day}
    dates: Dates = {key: day for key, day in given.items() if day}
    text = edited(text, {"data": dates if plan else _following_dates(data, **given)})
    _earlier_models(earlier.model_path, parse_plan(text, source))
    return Study.create(folder, text, analyst_folder=earlier.analyst.folder, earlier=earlier)


def starting_point(study: Study, plan: AnyPlan) -> tuple[Models, Membership]:
    """The models to start from, and which sites held them."""
    from wattshed.models.tasks import starting_weights  # loads torch

    if plan.custom:
        (code,) = code_beside(study.plan_path, plan).values()
        return {0: first_weights(plan, code, study.analyst.folder)}, {}
    if (clusters := study.settings.earlier_clusters) is None:
        return {0: starting_weights(plan)}, {}
    return _earlier_models(study.folder / START_MODEL_FILE, plan), clusters
