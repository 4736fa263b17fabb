"""The auditor's commands."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wattshed.app.commands.options import Timezone
from wattshed.protocol.errors import InputError

if TYPE_CHECKING:
    from wattshed.lab.audit.outcomes import Outcome
    from wattshed.protocol.plan import AnyPlan

app = typer.Typer(
    help="For auditors: attack, compare budgets, and check receipts.", no_args_is_help=True
)

FAILED_CHECK = 1
MOST_BUDGETS = 12
PlanFile = Annotated[Path, typer.Argument(metavar="PLAN")]
Data = Annotated[
    Path | None, typer.Argument(metavar="[DATA_DIR]", help="Public data. By default, mock homes.")
]
Given = Annotated[
    list[Path],
    typer.Argument(
        metavar="PATH...", help="Sites, their exported receipts, studies or simulations."
    ),
]


def _epsilons(text: str) -> list[float | None]:
    words = text.lower().replace(",", " ").replace(";", " ").split()
    try:
        epsilons = list(dict.fromkeys(None if word == "none" else float(word) for word in words))
    except ValueError:
        epsilons = []
    if not 0 < len(epsilons) <= MOST_BUDGETS:
        raise InputError(f"--epsilon takes up to {MOST_BUDGETS} numbers or none, as in 1,3,8,none.")
    return epsilons


@app.callback()
def _quietly() -> None:
    logging.getLogger("wattshed.datasites").setLevel(logging.WARNING)  # the attacked sites' rounds


def _tell(plan: AnyPlan, outcomes: Sequence[Outcome], json_path: Path) -> None:
    from wattshed.app.printing import print_table
    from wattshed.lab.audit.outcomes import notes_on, table_of
    from wattshed.lab.audit.reporting import write_report

    page = write_report(plan, outcomes, json_path)
    print_table(table_of(outcomes), numbers=True)
    print(*notes_on(outcomes), f"Wrote {json_path} and {page}.", sep="\n")
    if any(one.refutes_the_claim for one in outcomes):
        raise typer.Exit(FAILED_CHECK)


@app.command()
def budgets(
    plan: PlanFile,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The same command resumes there.")],
    data: Data = None,
    epsilon: Annotated[
        str, typer.Option(metavar="LIST", help="The budgets to compare.")
    ] = "1,3,8,none",
    timezone: Timezone = None,
) -> None:
    """Run a plan at each budget, and set its error beside what attacks achieve."""
    epsilons = _epsilons(epsilon)
    from wattshed.datasites.zones import zone_named
    from wattshed.lab.audit.attacks import plan_and_data
    from wattshed.lab.audit.budgets import compare_budgets
    from wattshed.lab.audit.outcomes import BUDGETS_FILE

    with plan_and_data(plan, data, zone := zone_named(timezone)) as (audited, homes):
        _tell(audited, compare_budgets(audited, homes, epsilons, out, zone), out / BUDGETS_FILE)


@app.command()
def attack(
    plan: PlanFile,
    data: Data = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the report.")] = Path(
        "wattshed-attack"
    ),
    epsilon: Annotated[
        str | None, typer.Option(metavar="LIST", help="By default the plan's, and none.")
    ] = None,
    timezone: Timezone = None,
) -> None:
    """Attack a site that trains this plan: membership, canaries and reconstruction."""
    asked = _epsilons(epsilon) if epsilon is not None else None
    from wattshed.datasites.zones import zone_named
    from wattshed.lab.audit.attacks import attack_plan
    from wattshed.lab.audit.outcomes import ATTACKS_FILE

    _tell(*attack_plan(plan, data, asked, zone_named(timezone)), out / ATTACKS_FILE)


@app.command()
def verify(given: Given) -> None:
    """Check sites' receipts against the analysts' records, and recompute ε."""
    from wattshed.app.printing import print_table
    from wattshed.lab.audit import verifying
    from wattshed.lab.audit.evidence import evidence_in
    from wattshed.protocol.text import printable

    evidence = evidence_in(given)
    if not evidence.statements:
        raise InputError(
            "There is no site to verify. Also name a site's folder, or the file that its owner "
            "wrote with `wattshed site receipts --out`."
        )
    found = verifying.verify(evidence)
    print_table(verifying.verdict_rows(found), numbers=True)
    for line in (*found.all_problems, *found.caveats):
        print(printable(line))
    print("FAILED" if found.all_problems else "Verified.")
    raise typer.Exit(FAILED_CHECK * bool(found.all_problems))


@app.command()
def report(
    given: Given,
    out: Annotated[Path, typer.Option(metavar="HTML", help="Where to write it.")] = Path(
        "annex.html"
    ),
) -> None:
    """Write the annex for a data protection impact assessment."""
    from wattshed.app.commands.options import require_apart
    from wattshed.lab.audit.annex import annex_of
    from wattshed.lab.audit.evidence import evidence_in
    from wattshed.protocol.files import write_output

    require_apart(out, *given)
    write_output(out, annex_of(evidence_in(given)))
    print(f"Wrote {out}.")
