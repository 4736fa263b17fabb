"""The owner's commands."""

import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wattshed.app.commands.files import write_table
from wattshed.app.commands.options import MeterFiles, SiteFolder, Timezone, Yes, require_consent
from wattshed.app.commands.reading import reads_meter_files
from wattshed.protocol.errors import InputError

if TYPE_CHECKING:
    from wattshed.datasites.readers.answers import Answers
    from wattshed.datasites.requests import Request
    from wattshed.datasites.site import Site

app = typer.Typer(help="For owners: keep readings, and decide who may train.", no_args_is_help=True)
rule_app = typer.Typer(help="Standing rules, which approve for you.", no_args_is_help=True)
app.add_typer(rule_app, name="rule")

Which = Annotated[str, typer.Argument(metavar="REQUEST", help="Its number, or the study's name.")]
Who = Annotated[str, typer.Argument(metavar="ANALYST", help="Their name, or their key.")]
Appliances = Annotated[list[str], typer.Argument(metavar="APPLIANCE...")]
Reason = Annotated[str, typer.Option(help="The analyst sees this.")]
AcceptNoPrivacy = Annotated[
    bool,
    typer.Option("--accept-no-privacy", help="Agree that there is no differential privacy."),
]


def _site(folder: Path) -> Site:
    from wattshed.datasites.site import Site

    return Site(folder)


def _synced(site: Site) -> Site:
    from wattshed.datasites.jobs import sync_jobs

    sync_jobs(site)
    return site


def _request(folder: Path, which: str) -> tuple[Site, Request]:
    from wattshed.datasites.requests import find_request

    site = _synced(_site(folder))
    return site, find_request(site, which)


@app.command()
def init(folder: SiteFolder, timezone: Timezone = None) -> None:
    """Make a site. Its time zone, by default this machine's, is then fixed."""
    from wattshed.datasites.site import Site
    from wattshed.datasites.zones import zone_named

    site = Site.create(folder, zone_named(timezone))
    print(f"Made the site {folder}, in the time zone {site.zone.key}.")


@app.command()
@reads_meter_files
def add(
    folder: SiteFolder,
    files: MeterFiles,
    forget: Annotated[
        bool, typer.Option("--forget", help="Drop the options remembered for such files.")
    ] = False,
    *,
    answers: Answers,
) -> None:
    """Add meter files. Nothing counts twice, and options are remembered."""
    from wattshed.app.inspection_terminal import print_inspection
    from wattshed.datasites.intake import add_files

    for found in add_files(site := _site(folder), files, answers, afresh=forget):
        print_inspection(found, "Added")
    _synced(site)


@app.command()
def remove(folder: SiteFolder, files: MeterFiles) -> None:
    """Take out the readings that these files gave."""
    from wattshed.datasites.intake import remove_files

    remove_files(site := _site(folder), files)
    _synced(site)
    print("Removed. A study that you approved keeps them until `wattshed site erase`.")


@app.command()
def export(
    folder: SiteFolder,
    out: Annotated[Path, typer.Option(metavar="CSV", help="Where to write them.")],
) -> None:
    """Write all of the site's readings to one file."""
    from wattshed.datasites.intake import stored_table

    if out.is_file():
        raise InputError(f"{out} already exists. Give --out a new file.")
    write_table(stored_table(_site(folder)), out)


@app.command()
def erase(
    folder: SiteFolder,
    yes: Yes = False,
) -> None:
    """Delete all readings, results and models, and revoke every approval."""
    from wattshed.datasites import erasing

    site = _site(folder)
    require_consent(f"This deletes all readings and results in {folder}, for good.", yes)
    erasing.erase(site)
    _synced(site)
    print("Deleted. Keys, spent budget and receipts stay, as do your own files in any inbox.")


@app.command()
def join(
    folder: SiteFolder,
    invitation: Annotated[str, typer.Argument(metavar="INVITATION", help="Its file, or its text.")],
    relay: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The relay's folder, if it has another path here."),
    ] = None,
) -> None:
    """Enrol with an analyst. That approves nothing."""
    from wattshed.datasites.site import read_invitation

    site = _site(folder)
    enrolment = site.join(read_invitation(invitation), relay)
    _synced(site)
    print(f"Joined {enrolment}. They see your files' column names and interval, and no readings.")


@app.command()
def leave(
    folder: SiteFolder,
    analyst: Annotated[
        str | None, typer.Argument(metavar="[ANALYST]", help="If you have joined several.")
    ] = None,
) -> None:
    """End an enrolment, with its approvals and rule. Readings, results and spent budget stay."""
    from wattshed.datasites import leaving

    enrolment = (site := _site(folder)).enrolment(analyst)
    told = leaving.leave(site, enrolment)
    print(f"Left {enrolment}." + " The relay is away: ask them to withdraw you." * (not told))


@app.command("confirm-restore")
def confirm_restore(folder: SiteFolder, yes: Yes = False) -> None:
    """Let a site that was restored from a backup, or moved, take part again."""
    from wattshed.datasites import restoring

    site = _site(folder)
    if not restoring.was_restored(site):
        print(f"{folder} shows no sign of a restore. Nothing needs confirming.")
        return
    require_consent(restoring.WARNING, yes)
    restoring.confirm(site)
    print("Confirmed. Check `wattshed site requests` for approvals that you had since revoked.")


@app.command()
def serve(
    folder: SiteFolder,
    watch: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where new meter files arrive. By default SITE/inbox."),
    ] = None,
) -> None:
    """Take in meter files and requests, and train for approved studies, until stopped."""
    from wattshed.datasites.serving import Server

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # the usual way for it to end
    Server(_site(folder), watch).run()


@app.command()
def requests(folder: SiteFolder) -> None:
    """List the requests."""
    from wattshed.app.terminal import print_requests

    print_requests(_synced(_site(folder)))


@app.command()
def show(
    folder: SiteFolder,
    which: Which,
    code: Annotated[bool, typer.Option("--code", help="Also print the code.")] = False,
) -> None:
    """Say who asks, for what, and what will leave."""
    from wattshed.app.printing import print_facts
    from wattshed.datasites.explanation import code_of, explain

    site, request = _request(folder, which)
    print_facts(explain(site, request))
    for name, source in code_of(request).items() if code else ():
        print(f"\n===== {name} =====\n{source}")
    if not code:
        print("Add --code to read the code.")
    with suppress(InputError):
        for output, option in (("traces", "traces"), ("group_forecast", "forecasts")):
            if output in request.plan().outputs:
                print(f"To also share {option}, approve with --share-{option}.")


@app.command()
def approve(
    folder: SiteFolder,
    which: Which,
    accept_no_privacy: AcceptNoPrivacy = False,
    share_traces: Annotated[
        bool, typer.Option("--share-traces", help="Also release the traces that it asks for.")
    ] = False,
    share_forecasts: Annotated[
        bool,
        typer.Option("--share-forecasts", help="Also add to the group's forecast, day after day."),
    ] = False,
    days: Annotated[int | None, typer.Option(min=1, help="Expire sooner than it asks.")] = None,
) -> None:
    """Approve all rounds of a request, for exactly this code and plan."""
    from wattshed.app.printing import print_facts
    from wattshed.datasites import consent
    from wattshed.datasites.explanation import explain
    from wattshed.protocol.times import local_time

    site, request = _request(folder, which)
    if not accept_no_privacy and request.plan().privacy == "none" and sys.stdin.isatty():
        print_facts(explain(site, request))
        accept_no_privacy = typer.confirm("Take part without differential privacy?", abort=True)
    approval = consent.approve(
        site,
        request,
        accept_no_privacy=accept_no_privacy,
        share_traces=share_traces,
        share_forecasts=share_forecasts,
        days=days,
    )
    _synced(site)
    print(f"Approved request {request.number} until {local_time(approval.expires_s, site.zone)}.")
    if request.plan().is_private and approval.scope.span_s == consent.NO_DAYS:
        print(
            "You have no readings on its days, and it will spend their budget all the same. "
            "To use some, add them and approve again before it starts."
        )


@app.command()
def reject(folder: SiteFolder, which: Which, reason: Reason = "") -> None:
    """Turn a request down."""
    from wattshed.datasites import consent

    site, request = _request(folder, which)
    consent.reject(site, request, reason)
    _synced(site)
    print(f"Rejected request {request.number}.")


@app.command()
def revoke(folder: SiteFolder, which: Which, reason: Reason = "") -> None:
    """Withdraw an approval at once, even in mid-round."""
    from wattshed.datasites import consent
    from wattshed.datasites.requests import find_request

    site = _site(folder)  # no sync first: a slow relay must not delay this
    request = find_request(site, which)
    ended_rule = consent.revoke(site, request, reason)
    _synced(site)
    print(f"Revoked request {request.number}. Nothing more leaves for it.")
    if ended_rule:
        print("Your standing rule for this analyst has ended too, so new requests wait for you.")


@app.command()
def budget(
    folder: SiteFolder,
    cap: Annotated[
        float | None, typer.Option(metavar="EPSILON", help="Set the most that any day may spend.")
    ] = None,
) -> None:
    """Show what each day's privacy budget has spent, over all studies."""
    from wattshed.app.privacy_terminal import print_budget
    from wattshed.datasites.ledger import set_cap
    from wattshed.datasites.statement import statement_of

    site = _site(folder)
    if cap is not None:
        set_cap(site, cap)
    print_budget(statement_of(site))


@app.command()
def receipts(
    folder: SiteFolder,
    last: Annotated[int, typer.Option(min=1, help="How many to show.")] = 50,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write all of them, signed, for an auditor.")
    ] = None,
) -> None:
    """List everything that has left this site."""
    from wattshed.app.privacy_terminal import print_receipts
    from wattshed.datasites.statement import statement_of

    if out and out.exists():
        raise InputError(f"{out} already exists. Give --out a new file.")
    statement = statement_of(site := _site(folder))
    if out:
        statement.save(out)
        print(f"Wrote {out}. It holds your requests, decisions and receipts, and no readings.")
    else:
        print_receipts(site, statement, last)


def _tick_off(folder: Path, names: list[str], *, lacks: bool) -> None:
    from wattshed.datasites.lacking import appliances_named, lacking_at, set_lacking
    from wattshed.datasites.results import latest_finished

    site = _site(folder)
    lacking, finished = lacking_at(site), latest_finished(site, "disaggregate")
    studied = finished[1].results().findings.variants if finished else {}
    named = appliances_named(names, [*studied, *lacking])
    set_lacking(site, lacking := lacking | named if lacks else lacking - named)
    print(f"Ticked off: {', '.join(sorted(lacking)) or 'nothing'}.")


@app.command()
def lacks(folder: SiteFolder, appliances: Appliances) -> None:
    """Tick off appliances that the home does not have. Only you see this."""
    _tick_off(folder, appliances, lacks=True)


@app.command()
def has(folder: SiteFolder, appliances: Appliances) -> None:
    """Bring back appliances that you ticked off."""
    _tick_off(folder, appliances, lacks=False)


@app.command()
def results(folder: SiteFolder) -> None:
    """Show this home's own scores, and whether joining helped."""
    from wattshed.app.terminal import print_own_results

    print_own_results(_site(folder))


@rule_app.command("add")
def add_rule(
    folder: SiteFolder,
    analyst: Who,
    accept_no_privacy: AcceptNoPrivacy = False,
    days: Annotated[int, typer.Option(min=1, max=3660, help="How long the rule lasts.")] = 365,
) -> None:
    """Approve this analyst's private studies without asking. Never custom code or extras."""
    from wattshed.datasites import consent

    site = _site(folder)
    enrolment = site.enrolment(analyst)
    consent.add_rule(site, enrolment, accept_no_privacy=accept_no_privacy, days=days)
    _synced(site)
    which = "with or without privacy" if accept_no_privacy else "if private and within your cap"
    print(f"For {days} days, standard code from {enrolment} is approved without asking, {which}.")


@rule_app.command("remove")
def remove_rule(folder: SiteFolder, analyst: Who) -> None:
    """End a rule."""
    from wattshed.datasites import consent

    site = _site(folder)
    consent.remove_rule(site, site.enrolment(analyst))
    print("Removed the rule. Approvals that it gave stand until you revoke them.")


@rule_app.command("list")
def list_rules(folder: SiteFolder) -> None:
    """List the rules in force."""
    from wattshed.app.site_wording import rule_lines

    print("\n".join(rule_lines(_site(folder)).values()) or "There are no rules.")
