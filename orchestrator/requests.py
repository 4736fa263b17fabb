"""Asking sites for consent, and hearing what they decided."""

import logging
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from wattshed.orchestrator.custom import code_beside, first_weights
from wattshed.orchestrator.progress import Progress
from wattshed.orchestrator.study import Study, Submission
from wattshed.protocol.errors import InputError
from wattshed.protocol.messages import REMINDERS
from wattshed.protocol.plan import read_plan
from wattshed.protocol.request import (
    ENTRY_FILE,
    Files,
    custom_files,
    next_revision,
    runnable_plan,
    standard_files,
)
from wattshed.protocol.syft.client import Client
from wattshed.protocol.syft.submitter import mock_columns, seems_lost, standing_of, submit_job
from wattshed.protocol.tensors import shapes_of

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SiteStatus:
    label: str
    address: str | None
    state: str  # invited, enrolled, sent, waiting, approved, refused, finished, left or withdrawn
    reason: str = ""
    columns: tuple[str, ...] = ()


def _new_name(folder: Path) -> str:
    words = re.findall(r"[a-z0-9]+", folder.resolve().name.lower())
    stem = "-".join(words if words and words[0][0].isalpha() else ["study", *words])
    return f"{stem[:48]}-{secrets.token_hex(4)}"


def _send_to_new_sites(study: Study, sites: dict[str, str]) -> int:
    submission = study.submission()
    assert submission is not None
    had_it = set(submission.sent_to)
    labels = {
        address: label
        for label, address in sites.items()
        if address not in had_it and not submission.is_closed_to(address)
    }
    for client, addresses in study.analyst.clients_for(list(labels)):
        for address in addresses:
            try:
                submit_job(client, address, submission.name, submission.files)
                submission.sent_to.append(address)
            except OSError as cause:
                log.warning("Could not ask %s, and will try again: %s", labels[address], cause)
        study.save(submission)
    return len(submission.sent_to) - len(had_it)


def _forget_lost(study: Study, submission: Submission, client: Client) -> None:
    """So that those jobs are sent again."""
    name = submission.name
    submission.sent_to = [one for one in submission.sent_to if not seems_lost(client, one, name)]
    study.save(submission)


def remind(study: Study) -> None:
    """A job or a decision may have been lost on its way. Sites that seem undecided are asked."""
    mailbox, submission = study.analyst.mailbox, study.submission()
    assert submission is not None
    with study.analyst.syft() as (client, _):
        _forget_lost(study, submission, client)
    for site in site_statuses(study, submit_to_new=True):
        if site.address and site.state in ("sent", "waiting"):
            with suppress(OSError):
                mailbox.send(site.address, REMINDERS, b"", serial="0")


def _files(study: Study) -> Files:
    plan = read_plan(study.plan_path)
    if plan.custom is None:
        return standard_files(plan)
    (code,) = code_beside(study.plan_path, plan).values()
    files = custom_files(plan, code, shapes_of(first_weights(plan, code, study.analyst.folder)))
    try:
        runnable_plan(files)
    except ValueError as cause:
        raise InputError(f"{plan.custom.code} cannot be submitted. {cause}") from None
    return files


def submit(study: Study) -> int:
    """Send the request to every enrolled site that lacks it, and return how many those were."""
    files = _files(study)
    with study.analyst.syft() as (client, sites):
        if not sites:
            raise InputError(
                "No site has joined yet. Hand out `wattshed study invite` invitations, "
                "and submit once owners have run `wattshed site join`."
            )
        submission = study.submission()
        if submission is None or submission.files != files:
            if study.has_begun():
                raise InputError(
                    "The plan has changed since training began. Undo the change, or start "
                    "another study with `wattshed study new --plan`."
                )
            name = next_revision(submission.name) if submission else _new_name(study.folder)
            submission = Submission(name=name, files=files, sent_to=[])
            with study.sole_runner():
                study.save(Progress())
        _forget_lost(study, submission, client)
    return _send_to_new_sites(study, sites)


def submitted(study: Study) -> Submission:
    """The request, provided that the plan on disk still says the same."""
    submission = study.submission()
    if submission is None:
        raise InputError(f"Nothing is submitted yet. Run `wattshed study submit {study.folder}`.")
    plan = read_plan(study.plan_path)
    code = set(code_beside(study.plan_path, plan).values())
    if plan != submission.plan or code - {submission.files[ENTRY_FILE]}:
        raise InputError(
            f"{study.plan_path}{' or its code' * bool(code)} has changed, and owners approved the "
            "old one. Undo the change, or ask them again with `wattshed study submit`."
        )
    return submission


def site_statuses(
    study: Study, *, submit_to_new: bool = False, syncing: bool = True
) -> list[SiteStatus]:
    """Without `syncing`, as they were last heard."""
    if submit_to_new:
        _send_to_new_sites(study, study.analyst.enrolled())
    with study.analyst.syft(syncing=syncing) as (client, sites):
        submission = study.submission()
        sent = set(submission.sent_to if submission else ())

        def status(label: str) -> SiteStatus:
            if (address := sites.get(label)) is None:
                return SiteStatus(label, None, "invited")
            columns = mock_columns(client, address)
            if submission is None or address not in sent:
                return SiteStatus(label, address, "enrolled", columns=columns)
            standing = standing_of(client, address, submission.name)
            return SiteStatus(label, address, standing.state, standing.reason, columns)

        roster = study.analyst.roster()
        gone = [SiteStatus(label, None, one.how) for label, one in roster.gone.items()]
        return [*map(status, roster.sites), *gone]
