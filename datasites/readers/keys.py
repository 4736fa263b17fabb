"""The text columns of a long table that say which series a row belongs to."""

import re
from collections.abc import Callable
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wattshed.datasites.readers import vocabulary as words
from wattshed.datasites.readers.limits import MAX_SERIES, require_within
from wattshed.datasites.readers.meaning import Role, is_unit, meaning_of
from wattshed.datasites.readers.vocabulary import plain
from wattshed.protocol.sections import DAY_S
from wattshed.protocol.tensors import Array

SOME_SHARE = 0.1  # of the times, that must repeat before a column is looked to for the reason
MOST_REPLACEMENTS = 4
INWARD = (Role.IMPORT, Role.GRID, Role.USE, Role.BARE, Role.UNKNOWN)


class Key(NamedTuple):
    name: str  # plain
    texts: list[str]
    codes: Array  # into the texts, for each row
    tells: Literal["connection", "meter", "sensor", "flow", "nothing"] = "nothing"

    def reworded(self, word: Callable[[str], str]) -> Key:
        """Texts that become alike are one."""
        texts, first = [*map(word, self.texts)], dict[str, int]()
        same = np.array(
            [first.setdefault(plain(text), n) for n, text in enumerate(texts)], np.int32
        )
        return self._replace(texts=texts, codes=same[self.codes])


class Series(NamedTuple):
    rows: Array | slice
    label: str
    meter: str
    is_sensor: bool  # with times of its own, and not a choice of the meter's rows


def names_a_key(name: str) -> bool:
    """Its cells are names even where they are digits. `name` is plain."""
    named = any(one.search(name) for one in (words.CONNECTION, words.METER, words.SERIES))
    return (named or bool(words.PARTS.fullmatch(name))) and not meaning_of(name).unit


def _says_what_flows(key: Key) -> bool:
    """Whether its cells tell a direction, fuel, unit or phase."""
    meanings = [meaning_of(text) for text in key.texts if text]
    if not words.KIND.search(key.name) and any(
        one.strange and not one.appliance for one in meanings
    ):
        return False
    return any(
        one.role not in (Role.BARE, Role.UNKNOWN)
        or one.unit
        or (one.part and one.part.kind == "phase")
        for one in meanings
    )


def _spelt_out(key: Key, heading: str) -> Key:
    """Codes as words: 2 under "Tariff", R under "Phase", out under "Direction"."""
    codes = sorted({plain(text) for text in key.texts} - {""})
    if len(codes) == 1 and is_unit(codes[0]):
        return key.reworded(lambda _: codes[0])  # some rows leave it out
    if re.fullmatch(r"(solar|export) flag", key.name):
        return key.reworded(lambda text: "export" * (plain(text) == "true"))._replace(name="")
    if (
        (part := words.PARTS.fullmatch(key.name))
        and len(codes) <= 6
        and all(len(one) < 2 for one in codes)
    ):
        word = "phase" if part[0].endswith("ase") else "tariff"
        numbers = {
            one: one if (one in "abc123" and word == "phase") or one.isdigit() else n
            for n, one in enumerate(codes, 1)
        }
        return key.reworded(lambda text: f"{word} {numbers[plain(text)]}" if plain(text) else "")
    if words.DIRECTION.search(key.name):
        for inward, outward in words.DIRECTION_CODES:
            if set(codes) == {inward, outward}:
                return key.reworded(lambda text: "import" if plain(text) == inward else "export")  # noqa: B023
    if words.SERIES.search(key.name):
        return key.reworded(lambda text: f"{heading} {text}" if text.isdigit() else text)
    return key


def _key(heading: str, cells: pa.ChunkedArray) -> Key | None:
    name = plain(heading)
    if words.ZONE.search(name) or (words.REMARK.search(name) and not words.SOLAR.search(name)):
        return None
    encoded = pc.dictionary_encode(pc.cast(cells, pa.string()), "encode").combine_chunks()
    if names_a_key(name):
        require_within(len(encoded.dictionary), MAX_SERIES, "meters or sensors")
    elif len(encoded.dictionary) > MAX_SERIES:
        return None
    key = Key(name, encoded.dictionary.to_pylist(), np.asarray(encoded.indices))
    key = _spelt_out(key.reworded(lambda text: (text or "").strip(' \t\xa0"=')), heading)
    if words.SERIES.search(name):
        return key._replace(tells="sensor")
    if words.CONNECTION.search(name):
        return key._replace(tells="connection")
    flows = _says_what_flows(key)
    if words.METER.search(name) and not (flows and not any(map(str.isdigit, "".join(key.texts)))):
        return key._replace(tells="meter")
    return key._replace(tells="flow" if flows else "nothing")


def _groups(keys: list[Key], rows: int) -> Array:
    group = np.zeros(rows, np.int32)
    for key in keys:
        if len(key.texts) > 1:
            pairs = pa.array(group.astype(np.int64) * len(key.texts) + key.codes)
            group = np.asarray(pc.dictionary_encode(pairs).indices)
    return group


def repeating_share(keys: list[Key], times_s: Array) -> float:
    if (np.diff(times_s) > 0).all():
        return 0.0
    since_ms = ((times_s - times_s.min()) * 1000).astype(np.int64)
    stamped = np.sort(_groups(keys, len(times_s)).astype(np.int64) << 41 | since_ms)
    return float(np.mean(np.diff(stamped) == 0))


def _merely_labelled(key: Key) -> Key:
    """With one row for each time, a tariff's name or a remark must not split the import."""
    of_tariffs = words.PARTS.search(key.name)

    def is_inward(text: str) -> bool:
        meaning = meaning_of(text)
        named_after = of_tariffs and meaning.role in (Role.SOLAR, Role.APPLIANCE)
        is_phase = meaning.part and meaning.part.kind == "phase"
        return (meaning.role in INWARD or bool(named_after)) and not (meaning.unit or is_phase)

    if len({plain(text) for text in key.texts if is_inward(text)}) < 2:
        return key
    return key.reworded(lambda text: "use" if is_inward(text) else text)


def _telling(keys: list[Key], times_s: Array) -> list[Key]:
    chosen = [one for one in keys if one.tells != "nothing"]
    for n, key in enumerate(chosen):
        if key.tells == "flow" and len(key.texts) > 1:
            fewer = [*chosen[:n], _merely_labelled(key), *chosen[n + 1 :]]
            if repeating_share(fewer, times_s) < repeating_share(chosen, times_s) + SOME_SHARE:
                chosen[n] = fewer[n]
    spare = [one for one in keys if one.tells == "nothing" and len(one.texts) > 1]
    for key in sorted(spare, key=lambda one: len(one.texts))[:10]:
        if (share := repeating_share(chosen, times_s)) < SOME_SHARE:
            break
        if repeating_share([*chosen, key], times_s) < share - SOME_SHARE / 2:
            meanings = [meaning_of(text) for text in key.texts]
            tariffs = any(one.part for one in meanings) and (
                words.KIND.search(key.name) or min(map(len, key.texts)) > 2
            )
            nameless = (
                all(one.role in (Role.UNKNOWN, Role.BARE) for one in meanings) and not tariffs
            )
            nameless &= not words.KIND.search(key.name)
            chosen.append(key._replace(tells="meter" if nameless else "flow"))
    return chosen


def _follow_on(meters: list[Key], times_s: Array) -> bool:
    """Whether each starts within a day of the end of the one before."""
    if not 0 < (group := _groups(meters, len(times_s))).max() < MOST_REPLACEMENTS:
        return False
    spans = sorted(
        (its.min(), its.max()) for its in (times_s[group == n] for n in np.unique(group))
    )
    return all(0 <= later[0] - earlier[1] <= DAY_S for earlier, later in pairwise(spans))


def series_of(
    columns: dict[int, pa.ChunkedArray], names: list[str], times_s: Array
) -> list[Series]:
    keys = _telling(
        [key for n, cells in columns.items() if (key := _key(names[n], cells))], times_s
    )
    connections = [key for key in keys if key.tells == "connection"]
    meters = connections + [key for key in keys if key.tells == "meter"]
    others = [key for key in keys if key.tells in ("sensor", "flow")]
    # Meters that follow each other on one connection are one meter, replaced.
    if repeating_share(connections + others, times_s) < SOME_SHARE and (
        connections or _follow_on(meters, times_s)
    ):
        meters = connections
    group = _groups(meters + others, len(times_s))
    require_within(group.max() + 1, MAX_SERIES, "series")
    all_rows: list[Array | slice] = [slice(None)]
    if group.max():
        order = np.argsort(group.astype(np.int16), kind="stable")
        all_rows = [*np.split(order, np.cumsum(np.bincount(group))[:-1])]

    def said(keys: list[Key], rows: Array | slice) -> str:
        first = 0 if isinstance(rows, slice) else rows[0]
        return " ".join(
            sorted(filter(None, (one.texts[one.codes[first]] for one in keys)), key=is_unit)
        )

    meters = [key for key in meters if len(key.texts) > 1] or meters[:1]
    sensors = any(key.tells == "sensor" for key in others)
    return [Series(rows, said(others, rows), said(meters, rows), sensors) for rows in all_rows]
