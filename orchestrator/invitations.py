"""Invitations by the batch, each in a file named by its label."""

from itertools import count, islice
from pathlib import Path

from wattshed.orchestrator.analyst import Analyst
from wattshed.protocol.files import write_whole


def write_invitations(analyst: Analyst, how_many: int, stem: str, folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    roster = analyst.roster()
    taken = {one.stem for one in folder.iterdir()}
    free = (
        label
        for number in count(1)
        if roster.is_new(label := f"{stem}-{number}") and label not in taken
    )
    paths = []
    for label, invitation in analyst.invite_many(list(islice(free, how_many))):
        paths.append(folder / f"{label}.invitation")
        write_whole(paths[-1], f"{invitation.to_text()}\n".encode())
    return paths
