"""A request in plain words, for an owner to decide on."""

import re
from collections import Counter
from collections.abc import Iterator
from importlib.resources import files
from importlib.resources.abc import Traversable

from wattshed.datasites.consent import NO_DAYS, scope_asked
from wattshed.datasites.readings import CONDITIONS, MAINS, SUPPLIES
from wattshed.datasites.release import released_so_far
from wattshed.datasites.requests import Request
from wattshed.datasites.site import Site
from wattshed.models.answers import TRACE_DAYS
from wattshed.models.forecasting.group import GROUP_SIZE, PAST_DAYS
from wattshed.protocol.errors import InputError
from wattshed.protocol.messages import CLUSTERING
from wattshed.protocol.plan import AnyPlan, ForecastPlan
from wattshed.protocol.request import RECIPES
from wattshed.protocol.text import printable
from wattshed.protocol.times import local_time

NO_PRIVACY = (
    "NONE. This study uses no differential privacy, so there is no limit on what the analyst can "
    "learn from what leaves. With effort, they could work out parts of your readings, such as "
    "when you are at home. Revoking stops further rounds, but cannot take back what has left."
)
RELEASE_WORDS = {
    "train": "model updates",
    "validate": "validation scores",
    "finish": "final reports",
    "traces": "traces",
    "readiness": "roll calls for the group's forecast",
    "group_forecast": "shares of the group's forecast",
} | dict.fromkeys(CLUSTERING, "clustering answers")
SCORES = {
    "disaggregate": (
        "Scores: for each sub-metered appliance, the models' errors, and the appliance's total "
        "energy, its spread and its running time on the days used for checking."
    ),
    "forecast": "Scores: the total errors of the model and of simple guesses on the days checked.",
}


def _readings(site: Site, request: Request, plan: AnyPlan) -> str:
    approval, data = request.live_approval, plan.data
    scope = approval.scope if approval else scope_asked(site, request)
    if scope is None or (layout := site.store.as_of(scope.imports).layout()) is None:
        return f"You have none at {data.interval_s} s or finer on the days that it asks for."
    if scope.span_s == NO_DAYS:
        return "None for training, as you have none on the study's days. You still get the model."
    extra = (
        CONDITIONS if isinstance(plan, ForecastPlan) else (*SUPPLIES, *plan.data.appliance_columns)
    )
    used = [name for name in (MAINS, *extra) if name in layout[0]]
    meters = ", ".join(re.sub("_(w|c|pct)$", "", name) for name in used)
    first, end = (local_time(time_s, site.zone) for time_s in scope.span_s)
    return f"Your {meters} readings from {first} to {end}, at {data.interval_s} s. They stay here."


def _clustering(plan: AnyPlan) -> str:
    curve = "your average week by the hour"
    if plan.period_edges:
        curve = "your use in every hour of the training days"
    each = f" in each {plan.clustering.period}" if plan.is_adaptive else ""
    others = plan.clustering.min_sites - 1
    summed = f"masked and added to that of at least {others} others. The analyst sees only sums, "
    summed += "but by comparing them could still work out yours."
    return (
        f"Which of many trial groups of sites you are most like{each}. To find the groups, "
        f"{curve} is scaled, then {summed if others else 'may be shown to the analyst on its own.'}"
    )


def _what_leaves(plan: AnyPlan) -> str:
    lines = [
        f"Up to {plan.most_rounds} model updates learnt from your readings, each with its "
        "training loss and the amount of data behind it."
    ]
    if plan.clustering.method != "basic":
        lines.append(_clustering(plan))
    if "scores" in plan.outputs:
        lines.append(SCORES[plan.task])
    if "group_forecast" in plan.outputs:
        lines.append(
            "Only if you add --share-forecasts: for any day asked while the approval lasts, your "
            f"hourly forecast and its errors over the {PAST_DAYS} days before, masked and added "
            f"to those of at least {GROUP_SIZE - 1} others; also when your readings end, and which "
            "days have gaps. This uses all your readings after the days above too, including "
            "those you add later. Comparing sums could show your hourly use."
        )
    if "traces" in plan.outputs:
        lines.append(
            f"Only if you add --share-traces: your mains and each appliance's estimate, step by "
            f"step, for the last {TRACE_DAYS} days. That is as private as the readings themselves."
        )
    return "\n".join(lines)


def _how_long(site: Site, request: Request, plan: AnyPlan) -> str:
    lasts = f"An approval lasts {plan.about.approval_days} days"
    if approval := request.approval:
        giver = "Your standing rule's" if approval.by_rule else "Your"
        extra = ", with traces," * approval.traces + ", with forecasts," * approval.forecasts
        lasts = (
            f"{giver} approval{extra} was given until {local_time(approval.expires_s, site.zone)}"
        )
    kept = f"The analyst says that results are kept for {plan.about.retention_days} days."
    return f"{lasts}, and you can revoke it at any time. {kept}"


def _gain(plan: AnyPlan) -> str:
    if isinstance(plan, ForecastPlan):
        return "A model that forecasts your use up to four days ahead."
    return f"A model, and your use split into {', '.join(plan.data.appliances)}."


def _left_so_far(site: Site, request: Request) -> str:
    counts, sizes = Counter[str](), Counter[str]()
    for kind, (count, size) in released_so_far(site, request).items():
        counts[RELEASE_WORDS[kind]] += count
        sizes[RELEASE_WORDS[kind]] += size
    parts = [f"{what}: {counts[what]} ({size / 1000:,.0f} KB)" for what, size in sizes.items()]
    return ", ".join(parts) or "nothing"


def explain(site: Site, request: Request) -> dict[str, str]:
    """Answers, under the questions that an owner would ask."""
    heading = {
        "Request": f"{request.number}: {request.name}",
        "State": f"{request.state}. {request.reason}".strip(),
        "Sent by": str(site.enrolment(request.analyst)),
    }
    try:
        plan = request.plan()
    except InputError:
        return heading | {"Code": "This site cannot run it. Add --code to read it."}
    about = plan.about
    return heading | {
        "Title": about.title,
        "Who asks": f"{about.responsible} ({about.contact})",
        "What for": about.purpose,
        "Lawful basis": about.lawful_basis,
        "Who gets results": about.recipients,
        "Which readings": _readings(site, request, plan),
        "What will leave": _what_leaves(plan),
        "Privacy": NO_PRIVACY,
        "For how long": _how_long(site, request, plan),
        "What you get": _gain(plan),
        "Code": "Standard: this site runs its own installed copy. Add --code to read it.",
        "Hash": request.digest,
        "Left so far": _left_so_far(site, request),
    }


def _modules(name: str, folder: Traversable, *, deep: bool) -> Iterator[tuple[str, str]]:
    for entry in folder.iterdir():
        if entry.name.endswith(".py"):
            yield f"{name}/{entry.name}", entry.read_text("utf-8")
        elif deep and entry.is_dir():
            yield from _modules(f"{name}/{entry.name}", entry, deep=True)


def code_of(request: Request) -> dict[str, str]:
    """The request's files and, for standard code, the installed source that would really run."""
    sources = {name: printable(text) for name, text in sorted(request.files.items())}
    try:
        package, _, recipe = RECIPES[request.plan().task][0].rpartition(".")
    except InputError:
        return sources
    shared = package.rpartition(".")[0]
    for name in (package, shared, f"{shared}.simulator"):
        modules = _modules(name, files(name), deep=name != shared)
        sources |= dict(sorted(modules, key=lambda one: (one[0] != f"{name}/{recipe}.py", one)))
    return sources
