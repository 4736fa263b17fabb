"""Invitations by the batch, each in a file named by its label."""

from collections.abc import Collection
from itertools import count, islice
from pathlib import Path

from wattshed.orchestrator.analyst import Analyst
from wattshed.protocol.files import write_whole
from wattshed.protocol.invitation import Invitation


def new_invitations(
    analyst: Analyst, how_many: int, stem: str, taken: Collection[str] = ()
) -> list[tuple[str, Invitation]]:
    roster = analyst.roster()
    free = (
        label
        for number in count(1)
        if roster.is_new(label := f"{stem}-{number}") and label not in taken
    )
    return analyst.invite_many(list(islice(free, how_many)))


def write_invitations(analyst: Analyst, how_many: int, stem: str, folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    paths, taken = [], {one.stem for one in folder.iterdir()}
    for label, invitation in new_invitations(analyst, how_many, stem, taken):
        paths.append(folder / f"{label}.invitation")
        write_whole(paths[-1], f"{invitation.to_text()}\n".encode())
    return paths
