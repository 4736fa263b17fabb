"""The form's fields. They start from a plan that may be unfinished, and check nothing."""

from contextlib import suppress
from datetime import date
from typing import Any

import streamlit as st
from pydantic import BaseModel, TypeAdapter, ValidationError

from wattshed.app.split_wording import label
from wattshed.models.appliances import STANDARD_APPLIANCES
from wattshed.protocol.plan import DisaggregationPlan, ForecastPlan
from wattshed.protocol.sections import About, Budget

ABOUT = {
    "title": "Title",
    "responsible": "Who is responsible",
    "contact": "Contact",
    "purpose": "Purpose",
    "lawful_basis": "Lawful basis",
    "recipients": "Who gets the results",
}
OUTPUTS = {
    "disaggregate": {
        "scores": "Scores",
        "group_energy": "The group's energy",
        "traces": "Traces, if an owner agrees",
    },
    "forecast": {"scores": "Scores", "group_forecast": "The group's forecast"},
}
METHODS = {"basic": "One model", "clustered": "Clusters", "adaptive": "Adaptive clusters"}
EARLIEST, LATEST = date(1970, 1, 1), date(2099, 12, 31)
USUAL_EPSILON = 3.0
ROUNDS_HELP = "Adaptive clusters take a round for each period, and share these rounds' steps out."

Settings = dict[str, Any]


def _known(section: type[BaseModel], given: object) -> Settings:
    """Each setting as written if that is of the right kind, and else its default or None."""
    with suppress(ValidationError):
        return dict(section.model_validate(given))
    found = {}
    for name, field in section.model_fields.items():
        found[name] = None if field.is_required() else field.default
        if isinstance(given, dict) and name in given:
            with suppress(ValidationError):
                found[name] = TypeAdapter[Any](field.annotation or Any).validate_python(given[name])
    return found


def _whole(title: str, value: int | None, hint: str | None = None) -> int | None:
    return st.number_input(title, value=value, step=1, help=hint)


def _about(about: Settings) -> Settings:
    st.subheader("What owners read", anchor=False)
    with st.grid(min_column_width=280):
        texts = {name: st.text_input(title, about[name] or "") for name, title in ABOUT.items()}
        return texts | {
            "retention_days": _whole("Days that results are kept", about["retention_days"]),
            "approval_days": _whole("Days that an approval lasts", about["approval_days"]),
        }


def _data(task: str, data: Settings) -> Settings:
    st.subheader("Readings", anchor=False)
    with st.grid(min_column_width=200):
        changes: Settings = {
            name: st.date_input(
                title, data[name] and min(max(data[name], EARLIEST), LATEST), EARLIEST, LATEST
            )
            for name, title in (("first_day", "First day"), ("last_day", "Last day"))
        }
        if task == "forecast":
            country = st.text_input("Country, for holidays (such as CH)", data["country"] or "")
            return changes | {"country": country.strip() or None}
        changes["interval_s"] = _whole("Interval (s)", data["interval_s"])
    names = list(dict.fromkeys([*STANDARD_APPLIANCES, *data["appliances"]]))
    chosen = st.multiselect("Appliances", names, data["appliances"], label, accept_new_options=True)
    return changes | {"appliances": chosen}


def _privacy(task: str, settings: Settings) -> Settings:
    st.subheader("Privacy", anchor=False)
    given, outputs = settings.get("privacy"), OUTPUTS[task]
    is_private = st.checkbox("Differential privacy (it needs both days above)", given != "none")
    epsilon = _known(Budget, given)["epsilon"] or USUAL_EPSILON
    epsilon = st.number_input("ε for each day", value=epsilon, step=0.5, width=200)
    asked = [name for name in outputs if name in settings.get("outputs", ["scores"])]
    title = "What comes back. A private study allows only scores"
    asked = st.pills(
        title, outputs, selection_mode="multi", default=asked, format_func=outputs.__getitem__
    )
    changes = {"privacy": {"epsilon": epsilon} if is_private else "none", "outputs": asked}
    return changes | ({"dp_sgd": None} if given != "none" and not is_private else {})


def _training(training: Settings, federation: Settings, clustering: Settings) -> Settings:
    st.subheader("Training", anchor=False)
    with st.grid(min_column_width=200):
        place = list(METHODS).index(clustering["method"])
        return {
            "training": {"rounds": _whole("Rounds", training["rounds"], ROUNDS_HELP)},
            "federation": {"quorum": _whole("Fewest sites in a round", federation["quorum"])},
            "clustering": {"method": st.selectbox("Models", METHODS, place, METHODS.__getitem__)},
        }


def changes_from_form(task: str, settings: Settings) -> Settings:
    fields = (ForecastPlan if task == "forecast" else DisaggregationPlan).model_fields

    def section(name: str) -> Settings:
        return _known(type(fields[name].default), settings.get(name))

    changes = {"task": task, "about": _about(_known(About, settings.get("about")))}
    changes |= {"data": _data(task, section("data"))} | _privacy(task, settings)
    return changes | _training(section("training"), section("federation"), section("clustering"))
