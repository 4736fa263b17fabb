"""Deleting what a study holds on single sites. What is summed over them stays."""

import re
import secrets
from collections.abc import Collection, Mapping

from wattshed.orchestrator.study import RECORD_FILE, SETTINGS_FILE, Study
from wattshed.protocol.errors import InputError
from wattshed.protocol.files import write_whole
from wattshed.protocol.messages import QUERIES, replies_box
from wattshed.protocol.receipts import Received
from wattshed.protocol.relay import sender_of
from wattshed.protocol.syft.submitter import forget_jobs

PSEUDONYM = re.compile("purged-[0-9a-f]{8}")


def _without[Value](labels: Collection[str], by_label: Mapping[str, Value]) -> dict[str, Value]:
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
    labels |= {*(study.settings.earlier_clusters or ())}
    return {label for label in labels if label and not PSEUDONYM.fullmatch(label)}


def _purge_records(study: Study, labels: Collection[str]) -> None:
    # Counts of sites stay true, under names that lead nowhere.
    names = {label: f"purged-{secrets.token_hex(4)}" for label in labels}

    def renamed(some: list[str]) -> list[str]:
        return [names.get(label, label) for label in some]

    progress = study.progress()
    progress.holders = {names.get(label, label): n for label, n in progress.holders.items()}
    progress.finished, progress.scored = renamed(progress.finished), renamed(progress.scored)
    progress.onlookers, progress.notices = renamed(progress.onlookers), []
    progress.openings = {
        kind: (
            number,
            [
                one._replace(members=renamed(one.members), survivors=renamed(one.survivors))
                for one in openings
            ],
        )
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


def _purge_traffic(study: Study, going: set[str], *, of_all: bool) -> None:
    analyst, mailbox = study.analyst, study.analyst.mailbox
    lines = [one for one in study.recorded_lines() if not of_all and _sender_in(one) not in going]
    write_whole(study.folder / RECORD_FILE, b"\n".join(lines))
    study.save_awaited(None)
    if submission := study.submission():
        for key in mailbox.waiting(replies_box(submission.name)):
            if of_all or sender_of(key) in going:
                mailbox.discard(key)
        for address in going:
            mailbox.discard_all(address, QUERIES, f"{mailbox.address}_{submission.name}_")
            forget_jobs(analyst.syft_box, address, submission.name)
        submission.sent_to = [one for one in submission.sent_to if not of_all and one not in going]
        submission.purged += map(submission.mark_of, going)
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
        of_all, labels, roster = not labels, set(labels or known), analyst.roster()
        addresses = enrolled | {
            label: one.address for label, one in roster.gone.items() if one.address
        }
        _purge_traffic(study, {addresses[one] for one in labels & addresses.keys()}, of_all=of_all)
        _purge_records(study, labels)
        if not keep_enrolment:
            analyst.withdraw(labels & {*roster.sites, *roster.gone}, how=None)
    return len(labels)
