"""What a peer may say through Syft's file sync. Syft itself would apply far more.

An analyst may add one new job of text files. A site may report on that analyst's jobs and offer
mock data. Each function raises ValueError, with the cause, for anything else.
"""

import gzip
import io
import re
import tarfile
from pathlib import Path

from pydantic import BaseModel
from syft.sync.events.file_change_event import FileChangeEventsMessage
from syft.sync.messages.proposed_filechange import ProposedFileChangesMessage

from wattshed.protocol.request import STUDY_NAME

MAX_SYNC_BYTES = 2**20
MAX_JOB_FILES = 32
CLOSING_NOTE = "finished.txt"
MOCK_FILE = "mock.csv"


def _parse[Message: BaseModel](kind: type[Message], archive: bytes) -> Message:
    try:
        unzipped = gzip.GzipFile(fileobj=io.BytesIO(archive)).read(MAX_SYNC_BYTES + 1)
        with tarfile.open(fileobj=io.BytesIO(unzipped), mode="r:") as tar:
            (member,) = tar.getmembers()
            content = tar.extractfile(member)
            if content is None or max(len(unzipped), member.size) > MAX_SYNC_BYTES:
                raise ValueError(member.size)
            if member.name != "proposed_file_changes.json":
                raise ValueError(member.name)
            return kind.model_validate_json(content.read())
    except Exception as error:  # gzip, tar and Syft's validators each have errors of their own
        raise ValueError("it is not a Syft message of at most 1 MB") from error


def screen_job(archive: bytes, *, signer: str, datasite: Path) -> None:
    message = _parse(ProposedFileChangesMessage, archive)
    changes = message.proposed_file_changes
    if message.sender_email != signer:
        raise ValueError("it names another sender than the one who signed it")
    job_file = re.compile(
        rf"(app_data/job/inbox/{re.escape(signer)}/v1/{STUDY_NAME})"
        r"/(?:config\.yaml|run\.sh|code/\w{1,60}\.\w{1,8})",
        re.ASCII,
    )
    matches = [job_file.fullmatch(str(change.path_in_datasite)) for change in changes]
    folders = {match[1] for match in matches if match}
    if not all(matches) or len(folders) != 1 or len(changes) > MAX_JOB_FILES:
        raise ValueError("it writes something other than one job")
    if any(
        change.is_deleted
        or change.old_hash
        or change.datasite_email != datasite.name
        or not isinstance(change.content, str)
        for change in changes
    ):
        raise ValueError("it holds something other than new text files")
    if (datasite / folders.pop()).exists():
        raise ValueError("it repeats or changes a job that was already submitted")


def is_decision(path: Path, *, analyst: str) -> bool:
    """Whether a path in a datasite holds the state of one of this analyst's jobs."""
    job = rf"app_data/job/review/{re.escape(analyst)}/v1/{STUDY_NAME}"
    return bool(re.fullmatch(rf"{job}/(state\.yaml|outputs/{re.escape(CLOSING_NOTE)})", str(path)))


def screen_decisions(archive: bytes, *, signer: str, analyst: str) -> None:
    for event in _parse(FileChangeEventsMessage, archive).events:
        if event.datasite_email != signer:
            raise ValueError("it writes into another site's folder")
        if not is_decision(event.path_in_datasite, analyst=analyst):
            raise ValueError("it writes something other than a job's state")
        if event.is_deleted or not isinstance(event.content, str):
            raise ValueError("it holds something other than text")


def screen_mock(files: dict[str, str]) -> None:
    if files.keys() != {MOCK_FILE, "dataset.yaml"}:
        raise ValueError("it holds something other than mock data")
    if sum(map(len, files.values())) > MAX_SYNC_BYTES:
        raise ValueError("its mock data is over 1 MB")
