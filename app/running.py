"""A study's run, as a job in the background."""

from wattshed.app.background import Job
from wattshed.lab.layout import simulation_around
from wattshed.orchestrator.requests import submitted
from wattshed.orchestrator.study import Study
from wattshed.protocol.errors import InputError


def run_job(study: Study) -> Job:
    return Job(study.folder, "run")


def is_under_way(study: Study) -> bool:
    return run_job(study).is_running() or study.is_running()


def start_run(study: Study) -> None:
    """It outlasts this process, but for a simulation's, whose homes would be left running."""
    submitted(study)
    lasting = simulation_around(study.folder) is None
    run_job(study).start("study", "run", study.folder, "--wait", lasting=lasting)


def stop_run(study: Study) -> None:
    if not is_under_way(study):
        raise InputError(f"{study.folder} is not running. Start it with `wattshed study run`.")
    run_job(study).stop()
