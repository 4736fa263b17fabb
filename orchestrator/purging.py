"""Deleting what a study holds on single sites. What is summed over them stays."""

import secrets
from collections.abc import Collection, Mapping
from typing import TypeVar

from wattshed.orchestrator.study import RECORD_FILE, SETTINGS_FILE, Study
from wattshed.protocol.errors import InputError
from wattshed.protocol.files import write_whole
from wattshed.protocol.messages import QUERIES, replies_box
from wattshed.protocol.receipts import Received
from wattshed.protocol.syft.submitter import forget_jobs

Value = TypeVar("Value")


def _without(labels: Collection[str], by_label: Mapping[str, Value]) -> dict[str, Value]:
    return {label: value for label, value in by_label.items() if label not in labels}


def _labels_in(study: Study) -> set[str]:
    progress, clusters, roster = study.progress(), study.clusters(), study.analyst.roster()
    labels = {
        *roster.sites,
        *roster.gone,
        *progress.holders,
        *progress.finished,
        *progress.onlookers,
    }
    labels |= {label for period in (clusters.periods if clusters else ()) for label in period.sites}
    return (labels | {*(study.settings.earlier_clusters or ())}) - {""}


def _purge_records(study: Study, labels: Collection[str]) -> None:
    # Counts of sites stay true, under names that lead nowhere.
    names = {label: f"purged-{secrets.token_hex(4)}" for label in labels}

    def renamed(some: list[str]) -> list[str]:
        return sorted(names.get(label, label) for label in some)

    progress = study.progress()
    progress.holders = {names.get(label, label): n for label, n in progress.holders.items()}
    progress.finished, progress.scored = renamed(progress.finished), renamed(progress.scored)
    progress.onlookers, progress.notices = renamed(progress.onlookers), []
    progress.openings = {
        kind: (number, [one for one in openings if names.keys().isdisjoint(one.members)])
        for kind, (number, openings) in progress.openings.items()
    }
    study.save(progress)
    if clusters := study.clusters():
        for period in clusters.periods:
            period.sites = {names.get(label, label): n for label, n in period.sites.items()}
        clusters.final = {names.get(label, label): n for label, n in clusters.final.items()}
        study.save(clusters)
    if results := study.results():
        results.sites, results.scored = renamed(results.sites), renamed(results.scored)
        results.clusters = {names.get(label, label): n for label, n in results.clusters.items()}
        study.save(results)
    if earlier := study.settings.earlier_clusters:
        study.settings.earlier_clusters = _without(labels, earlier)
        study.settings.save(study.folder / SETTINGS_FILE)
    for label in labels:
        (study.traces_folder / f"{label}.csv").unlink(missing_ok=True)
        (study.folder / "invitations" / f"{label}.invitation").unlink(missing_ok=True)


def _purge_traffic(study: Study, staying: Collection[str], going: Collection[str]) -> None:
    """Of all addresses but those `staying`, since those of sites that have left are not known."""
    analyst, mailbox = study.analyst, study.analyst.mailbox
    lines = [one for one in study.recorded_lines() if _sender_in(one) in staying]
    write_whole(study.folder / RECORD_FILE, b"\n".join(lines))
    if submission := study.submission():
        for address in going:
            mailbox.discard_all(address, QUERIES, f"{mailbox.address}_{submission.name}_")
            mailbox.discard_all(mailbox.address, replies_box(submission.name), address)
            forget_jobs(analyst.syft_box, address, submission.name)
        submission.sent_to = [one for one in submission.sent_to if one in staying]
        study.save(submission)


def _sender_in(line: bytes) -> str | None:
    try:
        return Received.model_validate_json(line).site
    except ValueError:
        return None


def purge(study: Study, labels: Collection[str] | None, *, keep_enrolment: bool) -> int:
    """With no `labels`, of every site. Returns how many."""
    analyst = study.analyst
    with study.sole_runner():
        enrolled, known = analyst.enrolled(), _labels_in(study)
        if unknown := set(labels or ()) - known:
            raise InputError(f"No site is labelled {min(unknown)!r}. See `wattshed study status`.")
        labels = set(labels or known)
        staying = set(_without(labels, enrolled).values())
        _purge_traffic(study, staying, set(enrolled.values()) - staying)
        _purge_records(study, labels)
        if not keep_enrolment:
            roster = analyst.roster()
            analyst.withdraw(labels & {*roster.sites, *roster.gone}, why=None)
    return len(labels)
