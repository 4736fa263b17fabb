"""A request in plain words, for an owner to decide on."""

import difflib
import re
from collections import Counter
from collections.abc import Iterator
from importlib.resources import files
from importlib.resources.abc import Traversable

from wattshed.datasites.consent import NO_DAYS, scope_asked
from wattshed.datasites.ledger import cap_of, epsilon_if_approved
from wattshed.datasites.plain_words import privacy_in_short, privacy_in_words, what_leaves
from wattshed.datasites.readings import columns_read
from wattshed.datasites.release import released_so_far
from wattshed.datasites.requests import Request, all_requests
from wattshed.datasites.site import Site
from wattshed.protocol.errors import InputError
from wattshed.protocol.messages import CLUSTERING
from wattshed.protocol.plan import AnyPlan, ForecastPlan
from wattshed.protocol.request import ENTRY_FILE, RECIPES, SHAPES_FILE
from wattshed.protocol.syft.identity import fingerprint
from wattshed.protocol.text import printable
from wattshed.protocol.times import local_time

STANDARD = "Standard: this site runs its own installed copy."
CUSTOM = (
    "CUSTOM: the analyst wrote it. Read it before you approve. It runs in a "
    "sandbox with no network, and sees only the readings above."
)
RELEASE_WORDS: dict[str, str] = {
    "train": "model updates",
    "validate": "validation scores",
    "finish": "notes that the model came",
    "score": "scores",
    "traces": "traces",
    "readiness": "roll calls for the group's forecast",
    "group_forecast": "shares of the group's forecast",
} | dict.fromkeys(CLUSTERING, "clustering answers")


def _readings(site: Site, request: Request, plan: AnyPlan) -> str:
    approval, data = request.live_approval, plan.data
    scope = approval.scope if approval else scope_asked(site, request)
    if scope is None or (layout := site.store.as_of(scope.imports).layout()) is None:
        return f"You have none at {data.interval_s} s or finer on the days that it asks for."
    if scope.span_s == NO_DAYS and plan.dp_sgd:
        return "You have none on the study's days. Taking part spends their budget all the same."
    if scope.span_s == NO_DAYS:
        return "None for training, as you have none on the study's days. You still get the model."
    used = [name for name in columns_read(plan) if name in layout[0]]
    meters = ", ".join(re.sub("_(w|c|pct)$", "", name) for name in used)
    first, end = (local_time(time_s, site.zone) for time_s in scope.span_s)
    return f"Your {meters} readings from {first} to {end}, at {data.interval_s} s. They stay here."


def _budget(site: Site, request: Request, plan: AnyPlan) -> str:
    if not plan.is_private:
        return "Your cap cannot limit this study, so your budget lists it apart."
    epsilon, cap = epsilon_if_approved(site, request), cap_of(site).epsilon
    if epsilon is None:
        return "This study has spent all that it can."
    return f"With it, the most spent of its days comes to ε = {epsilon:.2f}. Your cap is {cap:g}."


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
    if plan.custom:
        return "The weights of the analyst's network. Wattshed's own commands cannot use them."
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
        "Sent by": f"{site.analyst_names()[request.analyst]} (key {fingerprint(request.analyst)})",
    }
    try:
        plan = request.plan()
    except InputError:
        return heading | {"Code": "This site cannot run it."}
    about = plan.about
    return heading | {
        "Title": about.title,
        "In short": privacy_in_short(plan),
        "Who asks": f"{about.responsible} ({about.contact})",
        "What for": about.purpose,
        "Lawful basis": about.lawful_basis,
        "Who gets results": about.recipients,
        "Which readings": _readings(site, request, plan),
        "What will leave": "\n".join(what_leaves(plan, request.files)),
        "Privacy": "\n".join(privacy_in_words(plan, cap_of(site).delta)),
        "Your budget": _budget(site, request, plan),
        "For how long": _how_long(site, request, plan),
        "What you get": _gain(plan),
        "Code": CUSTOM if plan.custom else STANDARD,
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
        plan = request.plan()
    except InputError:
        return sources
    if plan.custom:
        return sources
    package, _, recipe = RECIPES[plan.task][0].rpartition(".")
    shared = package.rpartition(".")[0]
    for name in (
        package,
        shared,
        *(f"{shared}.{part}" for part in ("fused", "private", "simulator")),
    ):
        modules = _modules(name, files(name), deep=name != shared)
        sources |= dict(sorted(modules, key=lambda one: (one[0] != f"{name}/{recipe}.py", one)))
    return sources


def custom_changes(site: Site, request: Request) -> str:
    """A diff from this analyst's last approved custom code. With none, all is new."""
    approved = [
        one
        for one in all_requests(site)
        if one.analyst == request.analyst and one.number < request.number and one.approval
    ]
    last = next((one for one in reversed(approved) if SHAPES_FILE in one.files), None)
    before, after = (
        printable(one.files.get(ENTRY_FILE, "")).split("\n") if one else []
        for one in (last, request)
    )
    names = f"request {last.number}" if last else "nothing approved", f"request {request.number}"
    # With every line as context, so that no part of the code is out of sight.
    changes = difflib.unified_diff(before, after, *names, n=len(after), lineterm="")
    return "\n".join(changes) or "\n".join(f" {line}" for line in after)
