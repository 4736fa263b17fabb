"""What a site does through Syft: offer its dataset, take in jobs and say how they stand.

A job's state here only informs the analyst. The site's own consent record decides what runs, and
nothing is ever executed from a job folder.
"""

import tempfile
from datetime import UTC, datetime
from pathlib import Path

from syft_datasets.models import PrivateDatasetConfig
from syft_job.job import JobInfo
from syft_job.models import JobState, JobStatus

from wattshed.protocol.request import Files, Standing
from wattshed.protocol.syft.client import Client
from wattshed.protocol.syft.connection import DATASET_NAME
from wattshed.protocol.syft.screening import CLOSING_NOTE, MOCK_FILE


def offer_dataset(client: Client, *, mock_csv: str, private: Path) -> None:
    """Register the private folder where it lies, outside what Syft syncs, and share the mock."""
    datasets = client.syft.dataset_manager
    datasets.storage.delete_dataset(client.address, DATASET_NAME)
    with tempfile.TemporaryDirectory() as scratch:
        mock, nothing = Path(scratch, MOCK_FILE), Path(scratch, "nothing")
        mock.write_bytes(mock_csv.encode())
        nothing.mkdir()
        dataset = client.syft.create_dataset(
            DATASET_NAME,
            mock_path=mock,
            private_path=nothing,
            summary="Meter readings. The mock half is simulated.",
            users=client.connection.invited,
            sync=False,
        )
    datasets.storage.write_private_config(
        datasets.storage.find_dataset_ref(client.address, DATASET_NAME),
        PrivateDatasetConfig(uid=dataset.uid, data_dir=private.resolve()),
    )


def _jobs(client: Client) -> dict[str, JobInfo]:
    return {job.name: job for job in client.syft.job_client.jobs}


def received_jobs(client: Client) -> dict[str, Files]:
    """The code folder of every job, by name."""
    return {
        name: {path.name: path.read_bytes().decode() for path in job.code_dir.glob("*")}
        for name, job in _jobs(client).items()
    }


def announce(client: Client, name: str, standing: Standing) -> None:
    """Set a job's state, which goes out at the next sync."""
    # Syft lets an owner decide only once, and only on a pending job.
    storage = client.syft.job_client.manager
    pending = JobState(status=JobStatus.PENDING, received_at=datetime.now(UTC))
    storage.write_state(storage.find_submission_ref(client.address, name), pending)
    job = _jobs(client)[name]
    if standing.state == "approved":
        job.approve()
    elif standing.state == "refused":
        job.reject(standing.reason)
    elif standing.state == "finished":
        with tempfile.TemporaryDirectory() as scratch:
            note = Path(scratch, CLOSING_NOTE)
            note.write_text("The site has the finished model.\n")
            job.accept_by_depositing_result(str(note))
