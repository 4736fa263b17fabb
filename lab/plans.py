"""Plans as the lab changes them: with the dates of its data, or at another budget."""

from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import tomlkit

from wattshed.datasites.readings import Readings, moment
from wattshed.protocol.errors import InputError
from wattshed.protocol.plan import AnyPlan, checked_plan, plan_settings, plan_text

Settings = dict[str, Any]


def changed(settings: Settings, **changes: Any) -> Settings:
    """A table's keys are changed one by one. None takes a key out."""
    result = settings | changes
    for name, change in changes.items():
        if isinstance(change, dict):
            table = settings.get(name)
            result[name] = changed(table if isinstance(table, dict) else {}, **change)
    return {name: value for name, value in result.items() if value is not None}


def as_toml(plan: AnyPlan) -> str:
    return tomlkit.dumps(plan.model_dump(exclude_none=True, exclude_unset=True))


def revised(plan: AnyPlan, source: str = "The audit's plan", /, **changes: Any) -> AnyPlan:
    return checked_plan(changed(plan.model_dump(exclude_none=True), **changes), source)


def _span(files: Iterable[Readings], zone: ZoneInfo) -> dict[str, date]:
    ends_s = [end_s for one in files for end_s in (one.start_s[0], one.start_s[-1])]
    if not ends_s:
        raise InputError("There are no meter files to take the plan's dates from. Add some.")
    first, last = (moment(pick(ends_s)).astimezone(zone).date() for pick in (min, max))
    return {"first_day": first, "last_day": last}


def dated_plan(path: Path, files: Iterable[Readings], zone: ZoneInfo, **changes: Any) -> AnyPlan:
    """A private plan that lacks dates takes the data's, which in the lab are no secret."""
    settings = changed(plan_settings(plan_text(path), path), **changes)
    data = settings.get("data", {})
    by_day = isinstance(settings.get("privacy"), dict) or "dp_sgd" in settings
    if by_day and isinstance(data, dict) and not data.keys() >= {"first_day", "last_day"}:
        settings["data"] = _span(files, zone) | data
    return checked_plan(settings, path)


def at_budget(plan: AnyPlan, epsilon: float | None) -> AnyPlan:
    """With None, the same training day by day, and no noise."""
    privacy = "none" if epsilon is None else {"epsilon": epsilon}
    return revised(plan, "--epsilon", privacy=privacy)
