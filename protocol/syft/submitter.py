"""What an analyst does through Syft: submit jobs, and read their states and the mock data."""

import shutil
import tempfile
from pathlib import Path

from syft_job.models import JobStatus
from syft_rds.config import COLLECTION_SUBPATH

from wattshed.protocol.mailbox import Mailbox
from wattshed.protocol.messages import JOBS
from wattshed.protocol.relay import sender_of
from wattshed.protocol.request import ENTRY_FILE, Files, Standing
from wattshed.protocol.syft.client import Client
from wattshed.protocol.syft.connection import DATASET_NAME, DATASETS, DECISIONS
from wattshed.protocol.syft.screening import MOCK_FILE
from wattshed.protocol.text import MAX_TEXT_CHARACTERS, one_line


def submit_job(client: Client, site: str, name: str, files: Files) -> None:
    """Only text can go in a job: Syft fails on anything else. Weights travel as messages."""
    storage = client.syft.job_client.manager
    # A kill can leave a job that was written but never sent. A site ignores a repeat.
    shutil.rmtree(storage.submission_dir(storage.new_submission_ref(site, name)), True)
    with tempfile.TemporaryDirectory() as code:
        for file_name, text in files.items():
            Path(code, file_name).write_bytes(text.encode())
        client.syft.submit_python_job(
            site, code, job_name=name, entrypoint=ENTRY_FILE, force_submission=True
        )


def with_news(mailbox: Mailbox) -> set[str]:
    """The sites from which a sync would bring anything. Far quicker than opening Syft to see."""
    return {sender_of(key) for box in (DECISIONS, DATASETS) for key in mailbox.waiting(box)}


def forget_jobs(box: Path, site: str, name: str | None) -> None:
    """The analyst's copy of one job at a site, or of all that it has of the site."""
    for folder in list((box / site).glob(f"app_data/job/*/*/v1/{name}")) if name else [box / site]:
        shutil.rmtree(folder, ignore_errors=True)


def standing_of(client: Client, site: str, name: str) -> Standing:
    storage = client.syft.job_client.manager
    try:
        state = storage.read_state(storage.new_submission_ref(site, name))
    except Exception:  # no word yet, or a file that only looks like a state
        return Standing("sent")
    match state.status:
        case JobStatus.APPROVED:
            return Standing("approved")
        case JobStatus.DONE:
            return Standing("finished")
        case JobStatus.REJECTED:
            return Standing("refused", one_line((state.review_reason or "")[:MAX_TEXT_CHARACTERS]))
    return Standing("waiting")


def seems_lost(client: Client, site: str, name: str) -> bool:
    """Whether a job is gone from the relay with no word of it from the site."""
    keys = client.connection.mailbox.relay.list(f"{site}/{JOBS}")
    on_its_way = client.address in map(sender_of, keys)
    return not on_its_way and standing_of(client, site, name).state == "sent"


def mock_columns(client: Client, site: str) -> tuple[str, ...]:
    """The columns of the mock data that a site offers, which are those of its readings."""
    path = client.connection.box / site / COLLECTION_SUBPATH / DATASET_NAME / MOCK_FILE
    if not path.exists():
        return ()
    with path.open(encoding="utf-8") as mock:
        return tuple(one_line(mock.readline(MAX_TEXT_CHARACTERS)).split(",")[1:])
