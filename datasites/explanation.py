"""A request in plain words, for an owner to decide on."""

from datetime import datetime
from importlib.resources import files

from wattshed.datasites.consent import scope_asked
from wattshed.datasites.readings import MAINS, SUPPLIES
from wattshed.datasites.release import released_so_far
from wattshed.datasites.requests import Request
from wattshed.datasites.site import Site
from wattshed.models.task import TRACE_DAYS
from wattshed.protocol.errors import InputError
from wattshed.protocol.plan import Plan
from wattshed.protocol.request import RECIPES
from wattshed.protocol.text import printable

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
}


def local_time(site: Site, time_s: float) -> str:
    return f"{datetime.fromtimestamp(time_s, site.zone):%Y-%m-%d %H:%M}"


def _readings(site: Site, request: Request, plan: Plan) -> str:
    approval, data = request.live_approval, plan.data
    scope = approval.scope if approval else scope_asked(site, request)
    if scope is None or (layout := site.store.as_of(scope.imports).layout()) is None:
        return f"You have none at {data.interval_s} s or finer on the days that it asks for."
    used = [MAINS, *SUPPLIES, *data.appliance_columns]
    meters = ", ".join(name.removesuffix("_w") for name in used if name in layout[0])
    first, end = (local_time(site, time_s) for time_s in scope.span_s)
    return f"Your {meters} readings from {first} to {end}, at {data.interval_s} s. They stay here."


def _what_leaves(plan: Plan) -> str:
    lines = [
        f"Up to {plan.training.rounds} model updates learnt from your readings, each with its "
        "training loss and the amount of data behind it."
    ]
    if "scores" in plan.outputs:
        lines.append(
            "Scores: for each sub-metered appliance, the model's errors, and the appliance's "
            "total energy and running time on the days used for checking."
        )
    if "traces" in plan.outputs:
        lines.append(
            f"Only if you add --share-traces: your mains and each appliance's estimate, step by "
            f"step, for the last {TRACE_DAYS} days. That is as private as the readings themselves."
        )
    return "\n".join(lines)


def _how_long(site: Site, request: Request, plan: Plan) -> str:
    lasts = f"An approval lasts {plan.about.approval_days} days"
    if approval := request.approval:
        giver = "Your standing rule's" if approval.by_rule else "Your"
        traces = ", with traces," if approval.traces else ""
        lasts = f"{giver} approval{traces} was given until {local_time(site, approval.expires_s)}"
    kept = f"The analyst says that results are kept for {plan.about.retention_days} days."
    return f"{lasts}, and you can revoke it at any time. {kept}"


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
    released = [
        f"{RELEASE_WORDS[kind]}: {count} ({size / 1000:,.0f} KB)"
        for kind, (count, size) in released_so_far(site, request).items()
    ]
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
        "What you get": f"A model, and your use split into {', '.join(plan.data.appliances)}.",
        "Code": "Standard: this site runs its own installed copy. Add --code to read it.",
        "Hash": request.digest,
        "Left so far": ", ".join(released) or "nothing",
    }


def code_of(request: Request) -> dict[str, str]:
    """The request's files and, for standard code, the installed source that would really run."""
    sources = {name: printable(text) for name, text in sorted(request.files.items())}
    try:
        package, _, recipe = RECIPES[request.plan().task][0].rpartition(".")
    except InputError:
        return sources
    modules = [module for module in files(package).iterdir() if module.name.endswith(".py")]
    modules.sort(key=lambda module: (module.name != f"{recipe}.py", module.name))
    return sources | {f"{package}/{one.name}": one.read_text("utf-8") for one in modules}
