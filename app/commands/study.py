"""The analyst's commands."""

from pathlib import Path
from typing import Annotated

import typer

from wattshed.app.commands.options import AsJson, StudyFolder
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
            metavar="DIR", help="A folder that sites share. Default: `relay` beside STUDY."
        ),
    ] = None,
) -> None:
    """Make a study's folder, with its plan."""
    from wattshed.orchestrator.study import Study

    study = Study.create(
        folder, plan, analyst_name=analyst, analyst_folder=analyst_folder, relay=relay
    )
    print(f"Made the study {folder}. {'Its plan is' if plan else 'Now fill in'} {study.plan_path}.")


@app.command()
def invite(
    folder: StudyFolder,
    label: Annotated[str | None, typer.Option(help="Your name for the site.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write it here, rather than print it.")
    ] = None,
) -> None:
    """Make an invitation for one site. Hand it over privately."""
    from wattshed.orchestrator.study import Study
    from wattshed.protocol.files import write_whole

    if out and out.exists():
        raise InputError(f"{out} already exists. Give --out a new file.")
    label, invitation = Study(folder).analyst.invite(label)
    if out:
        write_whole(out, f"{invitation.to_text()}\n".encode())
    print(f"Wrote the invitation for {label} to {out}." if out else invitation.to_text())


@app.command()
def submit(folder: StudyFolder) -> None:
    """Send the plan and the training code to every enrolled site that lacks them."""
    from wattshed.orchestrator import requests
    from wattshed.orchestrator.study import Study

    count = requests.submit(Study(folder))
    print(f"Sites asked: {count}. Their answers will show in `wattshed study status {folder}`.")


@app.command()
def run(folder: StudyFolder) -> None:
    """Train with the sites that have approved, or carry on after a stop."""
    from wattshed.app.terminal import print_results, round_progress
    from wattshed.orchestrator.running import run_study
    from wattshed.orchestrator.study import Study

    study = Study(folder)
    with round_progress(study) as on_round:
        results = run_study(study, on_round)
    print_results(results)


@app.command()
def status(folder: StudyFolder) -> None:
    """Show each site's answer, and how far training has come."""
    from wattshed.app.terminal import print_status
    from wattshed.orchestrator.requests import site_statuses
    from wattshed.orchestrator.study import Study

    study = Study(folder)
    print_status(study, site_statuses(study))


@app.command()
def report(folder: StudyFolder, as_json: AsJson = False) -> None:
    """Print a finished study's scores, beside the always-off baseline."""
    from wattshed.app.terminal import print_results
    from wattshed.orchestrator.study import Study

    results = Study(folder).results()
    if results is None:
        raise InputError(f"{folder} has not finished. Run `wattshed study run {folder}`.")
    if as_json:
        print(results.model_dump_json())
    else:
        print_results(results)
