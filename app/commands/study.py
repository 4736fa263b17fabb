"""The analyst's commands."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from wattshed.app.commands.options import (
    AsJson,
    Day,
    StudyFolder,
    Task,
    Timezone,
    Weather,
    Yes,
    day_option,
    require_apart,
    require_consent,
)
from wattshed.protocol.errors import InputError

app = typer.Typer(help="For analysts: plan, run and report a study.", no_args_is_help=True)


@app.command()
def new(
    folder: StudyFolder,
    plan: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Copy this plan, not the template.")
    ] = None,
    analyst: Annotated[
        str | None, typer.Option(metavar="NAME", help="The name that owners see. Set once.")
    ] = None,
    analyst_folder: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Keys and enrolled sites. Default: `analyst` beside STUDY."
        ),
    ] = None,
    relay: Annotated[
        Path | None,
        typer.Option(
            metavar="KEY|DIR",
            help="The key from `relay init`, or a folder that sites share: `relay` beside STUDY.",
        ),
    ] = None,
    task: Annotated[Task | None, typer.Option(help="Which template to write.")] = None,
    earlier: Annotated[
        Path | None,
        typer.Option("--from", metavar="STUDY", help="Continue this study's models and clusters."),
    ] = None,
    first_day: Annotated[Day, day_option("With --from: the first of the new dates.")] = None,
    last_day: Annotated[Day, day_option("With --from: the last of them.")] = None,
) -> None:
    """Make a study's folder, with its plan."""
    from wattshed.orchestrator.continuing import continue_study
    from wattshed.orchestrator.custom import code_beside
    from wattshed.orchestrator.study import Study, plan_template
    from wattshed.protocol.plan import plan_text, read_plan

    if task and (plan or earlier):
        raise InputError("--task picks a template, and this study has a plan. Leave it out.")
    if earlier:
        if analyst or analyst_folder or relay:
            raise InputError("With --from the analyst and relay stay. Leave out their options.")
        days = [day.date() if day else None for day in (first_day, last_day)]
        study = continue_study(folder, Study(earlier), plan, first_day=days[0], last_day=days[1])
        print(f"Made the study {folder}. Check the dates in {study.plan_path}, then submit it.")
        return
    if first_day or last_day:
        raise InputError("--first-day and --last-day go with --from. Put the dates in the plan.")
    code = code_beside(plan, read_plan(plan)) if plan else {}
    text = plan_text(plan) if plan else plan_template(task or Task.disaggregate)
    study = Study.create(
        folder, text, analyst_name=analyst, analyst_folder=analyst_folder, relay=relay, beside=code
    )
    print(f"Made the study {folder}. {'Its plan is' if plan else 'Now fill in'} {study.plan_path}.")


@app.command("try")
def try_plan(folder: StudyFolder) -> None:
    """Run the plan briefly on mock homes. No site is asked."""
    from wattshed.app.terminal import print_results
    from wattshed.lab import trial
    from wattshed.orchestrator.study import Study

    print_results(trial.try_plan(Study(folder), lambda done: print(f"Round {done.number} ran.")))


@app.command()
def invite(
    folder: StudyFolder,
    label: Annotated[
        str | None, typer.Option(help="Your name for the site. With --count, the names' start.")
    ] = None,
    count: Annotated[int | None, typer.Option(min=1, max=100_000, help="Make this many.")] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE|DIR", help="Write it here. With --count: STUDY/invitations."),
    ] = None,
) -> None:
    """Make an invitation for each site. Hand each over privately."""
    from wattshed.orchestrator.invitations import write_invitations
    from wattshed.orchestrator.study import Study
    from wattshed.protocol.files import write_whole

    analyst = Study(folder).analyst
    if count:
        paths = write_invitations(analyst, count, label or "site", out or folder / "invitations")
        print(f"Wrote {count} invitations, from {paths[0]} to {paths[-1].name}.")
        return
    if out and out.exists():
        raise InputError(f"{out} already exists. Give --out a new file.")
    label, invitation = analyst.invite(label)
    if out:
        write_whole(out, f"{invitation.to_text()}\n".encode())
    print(f"Wrote the invitation for {label} to {out}." if out else invitation.to_text())


@app.command()
def withdraw(
    folder: StudyFolder, labels: Annotated[list[str], typer.Argument(metavar="LABEL...")]
) -> None:
    """Void invitations or end enrolments, for all your studies. Their credentials stop working."""
    from wattshed.orchestrator.study import Study

    Study(folder).analyst.withdraw(labels)
    print(f"Withdrew {', '.join(labels)}.")


@app.command()
def purge(
    folder: StudyFolder,
    sites: Annotated[
        list[str] | None, typer.Option("--site", metavar="LABEL", help="Only this one.")
    ] = None,
    keep_enrolment: Annotated[
        bool, typer.Option("--keep-enrolment", help="The sites stay for your other studies.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Delete the sites' enrolment, and what this study holds on each. Models and scores stay."""
    from wattshed.orchestrator import purging
    from wattshed.orchestrator.study import Study

    study, whose = Study(folder), ", ".join(sites or ["every site"])
    also = "" if keep_enrolment else ", and the enrolment for all your studies,"
    require_consent(f"This deletes this study's records{also} of {whose}.", yes)
    print(f"Purged {purging.purge(study, sites, keep_enrolment=keep_enrolment)} sites.")


@app.command()
def submit(folder: StudyFolder) -> None:
    """Send the plan and the training code to every enrolled site that lacks them."""
    from wattshed.app.terminal import warn_if_too_small
    from wattshed.orchestrator import requests
    from wattshed.orchestrator.study import Study

    count = requests.submit(study := Study(folder))
    warn_if_too_small(study)
    print(f"Sites asked: {count}. Their answers will show in `wattshed study status {folder}`.")


@app.command()
def run(
    folder: StudyFolder,
    wait: Annotated[
        bool, typer.Option("--wait", help="Submit, and wait for sites for as long as it takes.")
    ] = False,
) -> None:
    """Train with the sites that have approved, or carry on after a stop."""
    from wattshed.app.running import run_job
    from wattshed.app.terminal import print_results, round_progress
    from wattshed.lab import layout, simulation
    from wattshed.orchestrator.patience import see_through
    from wattshed.orchestrator.study import Study

    study, around = Study(folder), layout.simulation_around(folder)
    if study.is_running():
        raise InputError(study.busy_message)
    run_job(study).heed_stop(afresh=True)
    with round_progress(study) as on_round:
        if around:
            results = simulation.run(around, on_round, study, wait=wait)
        else:
            results = see_through(study, on_round, wait=wait)
    print_results(results)


@app.command()
def stop(folder: StudyFolder) -> None:
    """Stop `study run`, wherever it was started. Finished rounds are kept."""
    from wattshed.app.running import stop_run
    from wattshed.orchestrator.study import Study

    stop_run(Study(folder))
    print(f"Asked it to stop. To carry on: wattshed study run {folder}")


@app.command()
def status(folder: StudyFolder) -> None:
    """Show each site's answer, and how far training has come."""
    from wattshed.app.status_wording import heard_statuses
    from wattshed.app.terminal import print_status
    from wattshed.orchestrator.study import Study

    sites, trouble = heard_statuses(study := Study(folder))
    if trouble:
        print(trouble, file=sys.stderr)
    print_status(study, sites)


@app.command()
def report(folder: StudyFolder, as_json: AsJson = False) -> None:
    """Print a finished study's scores, beside the trivial baselines."""
    from wattshed.app.terminal import print_results
    from wattshed.orchestrator.study import Study

    results = Study(folder).results()
    if results is None:
        raise InputError(f"{folder} has not finished. Run `wattshed study run {folder}`.")
    if as_json:
        print(results.model_dump_json())
    else:
        print_results(results)


@app.command()
def forecast(
    folder: StudyFolder,
    day: Annotated[Day, day_option("By default, tomorrow.")] = None,
    weather: Weather = None,
    timezone: Timezone = None,
    out: Annotated[Path | None, typer.Option(metavar="CSV", help="Also write it here.")] = None,
) -> None:
    """Forecast one day's total over all sites, by the hour."""
    require_apart(out, weather)
    from wattshed.app.terminal import print_group_forecast
    from wattshed.datasites.csv_output import write_csv
    from wattshed.datasites.readers.weather import read_weather
    from wattshed.datasites.zones import zone_named
    from wattshed.lab.layout import simulation_around
    from wattshed.lab.simulation import forecast_simulated_group
    from wattshed.orchestrator.group_forecast import forecast_group
    from wattshed.orchestrator.study import Study

    simulation, asked = simulation_around(folder), day.date() if day else None
    zone = simulation.sites()[0].zone if simulation and not timezone else zone_named(timezone)
    outdoors = read_weather(weather, zone) if weather else None
    study = simulation.study() if simulation and simulation.folder == folder else Study(folder)
    if simulation:
        found = forecast_simulated_group(simulation, asked, zone, outdoors, study)
    else:
        found = forecast_group(study, asked, zone, outdoors)
    if out:
        write_csv(found.table, out)
    print_group_forecast(found)
