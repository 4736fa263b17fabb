"""Among channels that may measure the same thing, the one to read, or those that add up to it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wattshed.datasites.readers.channels import Channel
from wattshed.datasites.readers.limits import Unreadable
from wattshed.datasites.readers.meaning import Part, Role
from wattshed.datasites.readers.power import JOULES

# How surely each names the mains.
SURENESS = {Role.IMPORT: 5, Role.GRID: 4, Role.NET: 3, Role.USE: 2, Role.BARE: 1, Role.UNKNOWN: 0}
TARIFFED = (Role.IMPORT, Role.USE, Role.EXPORT, Role.BARE)
FINER_BY = 4  # power is preferred to energy only where it is this much finer
REGISTER_STEP_S = 30  # for shorter steps, a register's last digit is too coarse
SHOWN = 8


class Rank(NamedTuple):
    has_unit: bool
    names_grid: int
    is_understood: bool
    sureness: int
    is_not_register: bool
    never_restarts: bool


def listed(labels: Iterable[str]) -> str:
    names = [repr(label[:60]) for label in dict.fromkeys(labels)]
    return ", ".join(names[:SHOWN]) + f" and {len(names) - SHOWN} more" * (len(names) > SHOWN)


def cannot_tell(channels: Iterable[Channel], fix: str) -> Unreadable:
    return Unreadable(f"cannot tell which of {listed(one.label for one in channels)} {fix}")


def is_energy(channel: Channel) -> bool:
    return channel.unit in JOULES if channel.unit else not channel.meaning.is_power


def _rank(channel: Channel) -> Rank:
    meaning = channel.meaning
    sureness = SURENESS.get(meaning.role, 0)
    return Rank(
        bool(channel.unit) or channel.is_state,
        sureness if sureness > SURENESS[Role.USE] else 0,
        not meaning.strange,
        sureness,
        not meaning.is_register,
        not meaning.restarts,
    )


def _rows(channel: Channel) -> int:
    return int(np.isfinite(channel.values).sum())


def _covered_s(channel: Channel) -> float:
    times_s = channel.timing.times_s[np.isfinite(channel.values)]
    return float(np.nanmax(times_s) - np.nanmin(times_s)) if len(times_s) else 0.0


def _one_of(rivals: list[Channel], fix: str) -> Channel:
    if len(rivals) == 1:
        return rivals[0]
    top = max(map(_rank, rivals))
    rows = {one: _rows(one) for one in rivals if _rank(one) == top}
    most = max(rows.values())
    finest = [one for one in rows if 2 * rows[one] >= most]
    if not all(np.array_equal(one.values, finest[0].values, equal_nan=True) for one in finest):
        raise cannot_tell(finest, fix)
    return finest[0]


def _take_turns(channels: list[Channel]) -> bool:
    """As tariffs do, whatever they are called: where one has a value, the others have none."""
    active_s = [np.unique(one.timing.times_s[np.abs(one.values) > 0]) for one in channels]
    all_s = np.sort(np.concatenate(active_s))
    if sum(len(one) > 0 for one in active_s) < 2:
        return False
    # Two loggers that write seconds apart never share a time either.
    fewer = len(all_s) - max(map(len, active_s))
    return bool((np.diff(all_s) == 0).sum() < fewer / 10 and not (all_s % 60).any())


def _are_tariffs(channels: list[Channel]) -> bool:
    parts = [one.meaning.part for one in channels]
    if len(channels) < 2 or all(parts) or any(one.is_state or one.column for one in channels):
        return False
    # Beside "Import peak", "Import saver" is a tariff too, and "Import" the total.
    beside_tariff = any(part and part.kind == "tariff" for part in parts)
    qualified = all(one.meaning.part or one.meaning.strange for one in channels)
    return (beside_tariff and qualified) or _take_turns(channels)


def with_tariffs(channels: list[Channel]) -> list[Channel]:
    """Marks as parts of one whole the tariffs whose names are not known."""
    alike: dict[tuple[Role, bool, bool], list[Channel]] = defaultdict(list)
    for one in channels:
        alike[one.meaning.role, is_energy(one), one.meaning.is_register].append(one)
    for (role, *_), found in alike.items():
        if role in TARIFFED and _are_tariffs(found):
            found[:] = [
                replace(
                    one, meaning=one.meaning._replace(part=Part("tariff", one.label), strange="")
                )
                for one in found
            ]
    return [one for found in alike.values() for one in found]


def best(channels: Sequence[Channel], fix: str) -> list[Channel]:
    """A whole, or parts that add up to it. It may be there as both, and as power and energy."""
    options: dict[tuple[bool, str], list[Channel]] = defaultdict(list)
    for one in channels:
        options[is_energy(one), one.meaning.part.kind if one.meaning.part else ""].append(one)
    covered_s = {key: max(map(_covered_s, its)) for key, its in options.items() if len(options) > 1}

    def merit(key: tuple[bool, str]) -> tuple[int, ...]:
        (energy, kind), found = key, options[key]
        top, rows = max(map(_rank, found)), max(map(_rows, found))
        is_all = not kind or len({one.meaning.part for one in found}) > 1
        long_enough = covered_s[key] >= 0.9 * max(covered_s.values())
        fineness = rows * (FINER_BY if energy and covered_s[key] >= REGISTER_STEP_S * rows else 1)
        sure = top.has_unit, top.names_grid, is_all, top.is_understood, bool(top.sureness)
        return *sure, long_enough, fineness, not kind

    by_part: dict[Part | None, list[Channel]] = defaultdict(list)
    for one in options[max(options, key=merit)] if len(options) > 1 else channels:
        by_part[one.meaning.part].append(one)
    return [_one_of(rivals, fix) for rivals in by_part.values()]
