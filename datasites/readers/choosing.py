"""Which of a meter's channels are its mains, its export, its supplies and its appliances."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wattshed.datasites.readers.answers import MAP_EXAMPLE, Answers
from wattshed.datasites.readers.channels import Channel
from wattshed.datasites.readers.limits import Unreadable
from wattshed.datasites.readers.meaning import Part, Role
from wattshed.datasites.readers.power import JOULES
from wattshed.datasites.readers.vocabulary import GRID, plain
from wattshed.datasites.readings import EXPORT, MAINS, SUPPLIES
from wattshed.protocol.tensors import Array

SOLAR, BATTERY = SUPPLIES
IGNORE = "ignore_w"
RANKS = {Role.IMPORT: 5, Role.GRID: 4, Role.NET: 3, Role.USE: 2, Role.BARE: 1, Role.UNKNOWN: 0}
TARIFFED = (Role.IMPORT, Role.USE, Role.EXPORT)
FINER_BY = 4  # power is preferred to energy only where it is this much finer
SHOWN = 8


class Pick(NamedTuple):
    channel: Channel
    column: str
    part: Part | None
    sign: int = 1
    parent: str | None = None  # a label, or a column


def listed(labels: Iterable[str]) -> str:
    names = [repr(label[:60]) for label in dict.fromkeys(labels)]
    return ", ".join(names[:SHOWN]) + f" and {len(names) - SHOWN} more" * (len(names) > SHOWN)


def named(name: str, channels: Sequence[Channel]) -> list[Channel]:
    """By its whole label, or by words that only one label has."""
    labels, wanted = [plain(one.label) for one in channels], plain(name)
    found = [one for one, label in zip(channels, labels, strict=True) if label == wanted]
    found = found or [
        one for one, label in zip(channels, labels, strict=True) if f" {wanted} " in f" {label} "
    ]
    if len({plain(one.label) for one in found}) > 1:
        raise Unreadable(f"{name!r} fits {listed(one.label for one in found)}. Give one in full")
    return found


def _is_energy(channel: Channel) -> bool:
    return channel.unit in JOULES if channel.unit else not channel.meaning.is_power


def _rank(channel: Channel) -> tuple[bool | int, ...]:
    meaning = channel.meaning
    rank = RANKS.get(meaning.role, 0)
    return (
        bool(channel.unit) or channel.is_state,
        rank if rank > RANKS[Role.USE] else 0,
        not meaning.strange,
        rank,
        not meaning.is_register,
        not meaning.restarts,
    )


def _rows(channels: Sequence[Channel]) -> int:
    return max(int(np.isfinite(one.values).sum()) for one in channels)


def _one_of(rivals: list[Channel], fix: str) -> Channel:
    """Of channels that claim the same thing."""
    best = [one for one in rivals if _rank(one) == max(map(_rank, rivals))]
    finest = [one for one in best if _rows([one]) * 2 >= _rows(best)]
    if not all(np.array_equal(one.values, finest[0].values, equal_nan=True) for one in finest):
        raise Unreadable(f"cannot tell which of {listed(one.label for one in finest)} {fix}")
    return finest[0]


def _covered_s(channels: Sequence[Channel]) -> float:
    known: list[Array] = [one.timing.times_s[np.isfinite(one.values)] for one in channels]
    return max((float(np.nanmax(one) - np.nanmin(one)) for one in known if len(one)), default=0)


def _take_turns(channels: list[Channel]) -> bool:
    """As tariffs do, whatever they are called: where one has a value, the others have none."""
    if len(channels) < 2 or any(one.is_state for one in channels):
        return False
    active_s = [np.unique(one.timing.times_s[np.abs(one.values) > 0]) for one in channels]
    all_s = np.sort(np.concatenate(active_s))
    steps_s = [np.median(np.diff(one)) for one in (all_s, *active_s) if len(one) > 1]
    return (
        len(steps_s) > 2 and np.mean(np.diff(all_s) == 0) < 0.1 and steps_s[0] == min(steps_s[1:])
    )


def _with_turns(channels: list[Channel]) -> list[Channel]:
    """Channels that take turns are parts of one whole."""
    alike: dict[tuple[object, ...], list[Channel]] = defaultdict(list)
    for one in channels:
        alike[one.meaning.role, one.unit, one.meaning.is_register, one.column].append(one)
    return [
        replace(one, meaning=one.meaning._replace(part=Part("tariff", one.label), strange=""))
        if turns
        else one
        for (role, *_), found in alike.items()
        for turns in [
            role in TARIFFED and any(not one.meaning.part for one in found) and _take_turns(found)
        ]
        for one in found
    ]


def _best(channels: list[Channel], fix: str) -> list[Channel]:
    """A whole, or parts that add up to it. It may be there as both, and as power and energy."""
    options: dict[tuple[bool, str], list[Channel]] = defaultdict(list)
    for one in channels:
        options[_is_energy(one), one.meaning.part.kind if one.meaning.part else ""].append(one)
    if not options:
        return []
    longest_s = max(map(_covered_s, options.values()))

    def rank(key: tuple[bool, str]) -> tuple[object, ...]:
        (is_energy, kind), found = key, options[key]
        best, rows = max(map(_rank, found)), _rows(found)
        lone_part = bool(kind) and len({one.meaning.part for one in found}) == 1
        # A register's last digit is too coarse for steps of a few seconds.
        suits = is_energy and _covered_s(found) >= 30 * rows
        long_enough = _covered_s(found) >= 0.9 * longest_s
        return (
            best[0],
            best[1],
            not lone_part,
            best[2],
            bool(best[3]),
            long_enough,
            rows * FINER_BY**suits,
            not kind,
        )

    by_part: dict[Part | None, list[Channel]] = defaultdict(list)
    for one in options[max(options, key=rank)]:
        by_part[one.meaning.part].append(one)
    return [_one_of(rivals, fix) for rivals in by_part.values()]


def _told(channels: list[Channel], answers: Answers) -> list[Pick]:
    picks = [Pick(one, MAINS, None) for name in answers.mains for one in named(name, channels)]
    for name, (target, parent) in (
        (name, (one.target, one.parent)) for name, one in answers.assigned.items()
    ):
        column = {"import": MAINS}.get(target, f"{target}_w")
        for one in named(name, channels):
            picks.append(
                Pick(
                    one,
                    column,
                    None,
                    -1 if column == BATTERY and one.meaning.role == Role.CHARGE else 1,
                    parent,
                )
            )
    picks = list({id(one.channel): one for one in picks}.values())
    shared = [one.column for one in picks]
    return [
        one._replace(part=Part("sum", one.channel.label)) if shared.count(one.column) > 1 else one
        for one in picks
    ]


def _mains(by_role: dict[Role, list[Channel]], alone: bool) -> list[Channel]:
    """`alone` says that the meter has no other electrical channel."""
    roles = [Role.IMPORT, Role.GRID, Role.NET, Role.USE, Role.BARE, Role.UNKNOWN]
    if by_role[Role.USE] and (by_role[Role.EXPORT] or by_role[Role.GENERATION]):
        roles.remove(Role.NET)  # the two directions say more
    rivals = [one for role in roles for one in by_role[role]]
    fix = "is the mains. Name it with --column"
    found = _best(rivals, fix)
    unsure = [
        one for one in found if one.meaning.strange and RANKS[one.meaning.role] <= RANKS[Role.USE]
    ]
    others = (
        [
            one
            for one in rivals
            if one not in found
            and (one.unit or one.is_state)
            and one.meaning.strange != unsure[0].meaning.strange
        ]
        if unsure
        else []
    )
    if others and not (
        unsure[0].meaning.role == Role.USE
        and all(one.meaning.role == Role.UNKNOWN for one in others)
    ):
        raise Unreadable(
            f"cannot tell which of {listed(one.label for one in found + others)} {fix}"
        )
    if unsure and unsure[0].meaning.role == Role.UNKNOWN and not alone:
        return []
    return found


def _per_device(channels: list[Channel], column: str, sign: int = 1) -> list[Pick]:
    """Each device of a kind counts once, and they add up."""
    devices: dict[str, list[Channel]] = defaultdict(list)
    for one in channels:
        numbers = [word for word in plain(one.label).split() if word.isdigit()]
        devices[" ".join([one.meaning.strange, *numbers * (not one.meaning.part)])].append(one)
    if column == SOLAR:  # a total of several inverters, or the one flow named in two ways
        devices = {"": channels} if "" in devices else devices
    fix = f"to read. Leave one out, as in {MAP_EXAMPLE.replace('fridge', 'ignore')}"
    return [
        Pick(one, column, Part("sum", f"{sign} {device} {one.meaning.part}"), sign)
        for device, rivals in devices.items()
        for one in _best(rivals, fix)
    ]


def choose(channels: list[Channel], answers: Answers) -> list[Pick]:
    told = _told(channels, answers)
    free = [
        one for one in channels if one.has_values and all(one is not pick.channel for pick in told)
    ]
    picks = [one for one in told if one.column != IGNORE and one.channel.has_values]
    settled = {one.column for one in picks}
    picks += [
        Pick(one, one.column, None) for one in free if one.column and one.column not in settled
    ]
    by_role: dict[Role, list[Channel]] = defaultdict(list)
    for one in _with_turns(free):
        if not one.column:
            by_role[one.meaning.role].append(one)
    settled = {one.column for one in picks}
    mains = [one.channel for one in picks if one.column == MAINS]
    if not mains and not any(one.column == MAINS for one in channels):
        measured = (Role.APPLIANCE, Role.SOLAR, Role.EXPORT, Role.GENERATION)
        mains = _mains(by_role, alone=not any(by_role[role] for role in measured))
        picks += [Pick(one, MAINS, one.meaning.part) for one in mains]

    def stated(found: list[Channel]) -> list[Channel]:
        """Beside a mains with a unit, a column with none is likely something else."""
        return [
            one
            for one in found
            if one.unit or one.is_state or answers.unit or not any(main.unit for main in mains)
        ]

    exports, solar = by_role[Role.EXPORT], by_role[Role.SOLAR]
    of_grid = [one for one in by_role[Role.GENERATION] if GRID.search(plain(one.label))]
    if exports:
        solar = solar or by_role[Role.GENERATION]
    elif of_grid or not (solar or any(one.meaning.role == Role.GRID for one in mains)):
        exports = of_grid or by_role[Role.GENERATION]
    else:
        solar = solar or by_role[Role.GENERATION]
    is_net = any(
        (one.values < 0).any() and not one.meaning.part and one.meaning.role != Role.IMPORT
        for one in mains
    )
    if EXPORT not in settled and not is_net:
        fix = f"is the export. Name it, as in {MAP_EXAMPLE.replace('fridge', 'export')}"
        picks += [Pick(one, EXPORT, one.meaning.part) for one in _best(stated(exports), fix)]
    kinds = [
        (solar, SOLAR, 1),
        (by_role[Role.BATTERY], BATTERY, 1),
        (by_role[Role.CHARGE], BATTERY, -1),
    ]
    for found, column, sign in kinds:
        picks += _per_device(stated(found), column, sign) if column not in settled else []
    for name in dict.fromkeys(one.meaning.appliance for one in by_role[Role.APPLIANCE]):
        found = [one for one in by_role[Role.APPLIANCE] if one.meaning.appliance == name]
        picks += _per_device(stated(found), f"{name}_w")
    # What the owner assigned adds to what was recognised.
    appliances = {one.column for one in picks if one.part and one.part.kind == "sum"}
    return [
        one._replace(part=Part("sum", one.channel.label))
        if one.column in appliances and not one.part
        else one
        for one in picks
    ]
