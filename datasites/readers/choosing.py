"""Which of a meter's channels are its mains, its export, its supplies and its appliances."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from wattshed.datasites.readers import vocabulary as words
from wattshed.datasites.readers.answers import Answers, Assignment, digest, is_digest
from wattshed.datasites.readers.channels import Channel
from wattshed.datasites.readers.limits import Unreadable
from wattshed.datasites.readers.meaning import Part, Role
from wattshed.datasites.readers.rivals import (
    SURENESS,
    best,
    cannot_tell,
    is_energy,
    listed,
    with_tariffs,
)
from wattshed.datasites.readers.routes import by_their_ends
from wattshed.datasites.readers.vocabulary import plain
from wattshed.datasites.readings import EXPORT, MAINS, SUPPLIES

SOLAR, BATTERY = SUPPLIES
IGNORE = "ignore_w"
ByRole = dict[Role, list[Channel]]


class Pick(NamedTuple):
    channel: Channel
    column: str
    part: Part | None
    sign: int = 1
    told: bool = False  # by the owner
    parent: str | None = None  # as in an assignment


def has_name(label: str, name: str) -> bool:
    return f" {plain(name)} " in f" {plain(label)} "


def _digest_of(name: str, channels: Sequence[Channel]) -> str | None:
    """Of the label that is this name, or else of the only one that holds it."""
    if is_digest(name):
        return name
    labels = [one.label for one in channels if has_name(one.label, name)]
    labels = [one for one in labels if plain(one) == plain(name)] or labels
    if len(set(map(plain, labels))) > 1:
        raise Unreadable(f"{name!r} fits {listed(labels)}. Give one in full")
    return digest(labels[0]) if labels else None


def resolved(answers: Answers, channels: Sequence[Channel]) -> Answers:
    """With digests for the columns' names, which may be personal, and none that is not here."""
    appliances = {one.target for one in answers.assigned.values()}
    appliances |= {one.meaning.appliance for one in channels}
    assigned = {}
    for name, (target, parent) in answers.assigned.items():
        if (key := _digest_of(name, channels)) is None:
            continue
        found = parent
        if parent and not is_digest(parent):
            appliance = plain(parent).replace(" ", "_")
            found = appliance if appliance in appliances else _digest_of(parent, channels)
        if parent and not found:
            raise Unreadable(
                f"--map nests in {parent!r}, which is no column. "
                f"Name one of {listed(one.label for one in channels)}"
            )
        assigned[key] = Assignment(target, found)
    mains = tuple(filter(None, (_digest_of(name, channels) for name in answers.mains)))
    return answers.model_copy(update={"mains": mains, "assigned": assigned})


def _told(channels: list[Channel], answers: Answers) -> list[Pick]:
    told, picks = dict.fromkeys(answers.mains, Assignment("mains")) | answers.assigned, []
    for one in channels if told else ():
        if found := told.get(digest(one.label)):
            column = MAINS if found.target == "import" else f"{found.target}_w"
            sign = -1 if column == BATTERY and one.meaning.role == Role.CHARGE else 1
            picks.append(Pick(one, column, None, sign, True, found.parent))
    return picks


def _mains(by_role: ByRole) -> list[Channel]:
    roles = list(SURENESS)
    if by_role[Role.USE] and (by_role[Role.EXPORT] or by_role[Role.GENERATION]):
        roles.remove(Role.NET)  # the two directions say more
    rivals = [one for role in roles for one in by_role[role]]
    fix = "is the mains. Name it with --column"
    found = best(rivals, fix)
    # Words that are not understood may name a room or a plug.
    doubted = next((one for one in found if one.meaning.strange), None)
    if doubted is None or {"mains", "grid"} & {*plain(doubted.label).split()}:
        return found
    role, strange = doubted.meaning.role, doubted.meaning.strange
    others = [
        one for one in rivals if (one.unit or one.is_state) and one.meaning.strange != strange
    ]
    if role != Role.UNKNOWN:
        others = [one for one in others if one.meaning.role != Role.UNKNOWN]
    if others := [one for one in others if one not in found]:
        raise cannot_tell(found + others, fix)
    measured = (Role.APPLIANCE, Role.SOLAR, Role.EXPORT, Role.GENERATION)
    nameless = role == Role.UNKNOWN and len(found) == 1
    return [] if nameless and any(by_role[one] for one in measured) else found


def _per_device(channels: list[Channel], column: str, sign: int = 1) -> list[Pick]:
    """Each device of a kind counts once, and they add up, unless their total is there too."""
    devices: dict[str, list[Channel]] = defaultdict(list)
    for one in channels:
        text = plain(one.label)
        numbers = [] if one.meaning.part else [word for word in text.split() if word[-1].isdigit()]
        name = (
            words.APPLIANCES[one.meaning.appliance].sub("", one.meaning.strange)
            if one.meaning.appliance
            else one.meaning.strange
        )
        devices[" ".join([*words.DEVICE.sub("", name).split(), *numbers])].append(one)
    totals = [
        one
        for one in devices.get("", ())
        if column == SOLAR or words.TOTAL.search(plain(one.label))
    ]
    if totals and (column == SOLAR or not totals[0].is_state):
        devices = {"": totals}
    # One device's power and energy may be named unlike each other.
    counts = Counter(energy for its in devices.values() for energy in set(map(is_energy, its)))
    if len(counts) > 1 and max(counts.values()) < len(devices):
        energy = counts[True] >= counts[False]
        devices = {
            name: [one for one in its if is_energy(one) == energy] for name, its in devices.items()
        }
    fix = 'to read. Leave one out, as in --map "Plug 2=ignore"'
    return [
        Pick(one, column, Part("sum", f"{sign} {device} {one.meaning.part}"), sign)
        for device, rivals in devices.items()
        for one in best(rivals, fix)
    ]


def _exports_and_solar(
    by_role: ByRole, mains: list[Channel]
) -> tuple[list[Channel], list[Channel]]:
    exports, solar, made = by_role[Role.EXPORT], by_role[Role.SOLAR], by_role[Role.GENERATION]
    of_grid = [one for one in made if words.GRID.search(plain(one.label))]
    if not exports and (
        of_grid or not (solar or any(one.meaning.role == Role.GRID for one in mains))
    ):
        exports, made = of_grid or made, []
    is_net = any(
        one.meaning.role != Role.IMPORT and not one.meaning.part and (one.values < 0).any()
        for one in mains
    )
    return [] if is_net else exports, solar or made


def choose(channels: list[Channel], answers: Answers) -> list[Pick]:
    """Takes resolved answers."""
    told = _told(channels, answers)
    taken = {pick.channel for pick in told}
    free = [one for one in channels if one.has_values and one not in taken]
    picks = [one for one in told if one.column != IGNORE and one.channel.has_values]
    settled = {one.column for one in picks}
    picks += [
        Pick(one, one.column, None) for one in free if one.column and one.column not in settled
    ]
    by_role: ByRole = defaultdict(list)
    for one in with_tariffs(by_their_ends([one for one in free if not one.column])):
        by_role[one.meaning.role].append(one)
    if MAINS not in settled and not any(one.column == MAINS for one in channels):
        picks += [Pick(one, MAINS, one.meaning.part) for one in _mains(by_role)]
    mains = [one.channel for one in picks if one.column == MAINS]

    def stated(found: list[Channel]) -> list[Channel]:
        """Beside a mains with a unit, a column with none is likely something else."""
        unitless = answers.unit or not any(main.unit for main in mains)
        return [one for one in found if one.unit or one.is_state or unitless]

    exports, solar = _exports_and_solar(by_role, mains)
    if EXPORT not in settled:
        fix = 'is the export. Name it, as in --map "Channel 2=export"'
        picks += [Pick(one, EXPORT, one.meaning.part) for one in best(stated(exports), fix)]
    supplies = (
        (solar, SOLAR, 1),
        (by_role[Role.BATTERY], BATTERY, 1),
        (by_role[Role.CHARGE], BATTERY, -1),
    )
    for found, column, sign in supplies:
        picks += _per_device(stated(found), column, sign) if column not in settled else []
    for name in dict.fromkeys(one.meaning.appliance for one in by_role[Role.APPLIANCE]):
        found = [one for one in by_role[Role.APPLIANCE] if one.meaning.appliance == name]
        picks += _per_device(stated(found), f"{name}_w")
    shared = Counter(one.column for one in picks)  # what the owner assigns to one column adds up
    return [
        one._replace(part=Part("sum", one.channel.label))
        if one.told and shared[one.column] > 1
        else one
        for one in picks
    ]
