"""The text columns of a long table that say which series a row belongs to."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wattshed.datasites.readers import vocabulary as words
from wattshed.datasites.readers.limits import MAX_SERIES, require_within
from wattshed.datasites.readers.meaning import Role, is_unit, meaning_of
from wattshed.datasites.readers.vocabulary import plain
from wattshed.protocol.tensors import Array

SOME_SHARE = 0.1  # of the times, that must repeat before a column is looked to for the reason


class Key(NamedTuple):
    texts: list[str]
    codes: Array  # into the texts, for each row
    is_meter: bool = False
    is_connection: bool = False


class Series(NamedTuple):
    rows: Array | slice
    label: str
    meter: str


def names_a_key(name: str) -> bool:
    """Its cells are names even where they are digits. `name` is plain."""
    named = words.CONNECTION.search(name) or words.METER.search(name) or words.SERIES.search(name)
    return bool(named or name in ("id", "phase", "tariff", "tarif")) and not meaning_of(name).unit


def _key(cells: pa.ChunkedArray) -> Key:
    encoded = pc.dictionary_encode(pc.cast(cells, pa.string()), "encode").combine_chunks()
    if len(encoded.dictionary) > MAX_SERIES:
        return Key(encoded.dictionary, np.asarray(encoded.indices))
    texts = [(text or "").strip(' \t\xa0"=') for text in encoded.dictionary.to_pylist()]
    if len(said := {text for text in texts if plain(text)}) == 1 and is_unit(unit := said.pop()):
        texts = [unit] * len(texts)  # some rows leave it out
    first: dict[str, int] = {}
    same = np.array([first.setdefault(plain(text), n) for n, text in enumerate(texts)], np.int32)
    return Key(texts, same[np.asarray(encoded.indices)])


def _groups(keys: list[Key], rows: int) -> Array:
    group = np.zeros(rows, np.int32)
    for key in keys:
        if len(key.texts) > 1:
            pairs = pa.array(group.astype(np.int64) * len(key.texts) + key.codes)
            group = np.asarray(pc.dictionary_encode(pairs).indices)
    return group


def _repeating_share(keys: list[Key], times_s: Array) -> float:
    if (np.diff(times_s) > 0).all():
        return 0.0
    since_ms = ((times_s - times_s.min()) * 1000).astype(np.int64)
    stamped = np.sort(_groups(keys, len(times_s)).astype(np.int64) << 41 | since_ms)
    return float(np.mean(np.diff(stamped) == 0))


def _says_what_flows(name: str, key: Key) -> bool:
    """Whether its cells tell a direction, fuel, unit or phase, on which rows must never mix."""
    meanings = [meaning_of(text) for text in key.texts if text]
    if words.KIND.search(name):
        meanings = [one for one in meanings if one.role != Role.UNKNOWN or one.unit]
    elif any(one.strange and not one.appliance for one in meanings):
        return False
    return any(
        one.role not in (Role.BARE, Role.UNKNOWN)
        or one.unit
        or (one.part and one.part.kind == "phase")
        for one in meanings
    )


def _choose(columns: dict[int, pa.ChunkedArray], names: list[str], times_s: Array) -> list[Key]:
    chosen, spare = list[Key](), list[Key]()
    for number, cells in columns.items():
        name = plain(names[number])
        if re.fullmatch(r"(solar|export) flag", name):
            key = _key(cells)
            chosen.append(
                key._replace(texts=["export" * (plain(text) == "true") for text in key.texts])
            )
        if words.REMARK.search(name) or words.ZONE.search(name):
            continue
        key = _key(cells)
        connection, meter = words.CONNECTION.search(name), words.METER.search(name)
        if connection or meter or words.SERIES.search(name):
            require_within(len(key.texts), MAX_SERIES, "meters or sensors")
            if words.SERIES.search(name):
                key = key._replace(
                    texts=[
                        f"{names[number]} {text}" if text.isdigit() else text for text in key.texts
                    ]
                )
            chosen.append(
                key._replace(is_meter=bool(connection or meter), is_connection=bool(connection))
            )
        elif len(key.texts) <= MAX_SERIES:
            if words.PHASE.search(f"{name} a") and all(len(text) < 2 for text in key.texts):
                key = key._replace(texts=[f"phase {text}" for text in key.texts])
            elif words.TARIFF.search(f"{name} 1") and all(text.isdigit() for text in key.texts):
                key = key._replace(texts=[f"tariff {text}" for text in key.texts])
            (chosen if _says_what_flows(name, key) else spare).append(key)
    for key in sorted((one for one in spare if len(one.texts) > 1), key=lambda one: len(one.texts)):
        if (share := _repeating_share(chosen, times_s)) < SOME_SHARE:
            break
        if _repeating_share([*chosen, key], times_s) < share - SOME_SHARE / 2:
            meanings = [meaning_of(text) for text in key.texts]
            nameless = all(
                one.role in (Role.UNKNOWN, Role.BARE) and not one.part for one in meanings
            )
            chosen.append(key._replace(is_meter=nameless))
    return chosen


def series_of(
    columns: dict[int, pa.ChunkedArray], names: list[str], times_s: Array
) -> list[Series]:
    keys = _choose(columns, names, times_s)
    meters = [key for key in keys if key.is_meter]
    connections = [key for key in meters if key.is_connection]
    others = [key for key in keys if not key.is_meter]
    # Meters that follow each other on one connection are one meter, replaced.
    if connections and _repeating_share(connections + others, times_s) < SOME_SHARE:
        meters = connections
    group = _groups(meters + others, len(times_s))
    require_within(group.max() + 1, MAX_SERIES, "series")
    all_rows: list[Array | slice] = [slice(None)]
    if group.max():
        order = np.argsort(group.astype(np.int16), kind="stable")
        all_rows = [*np.split(order, np.cumsum(np.bincount(group))[:-1])]

    def said(keys: list[Key], rows: Array | slice) -> list[str]:
        first = 0 if isinstance(rows, slice) else rows[0]
        return [text for key in keys if (text := key.texts[key.codes[first]])]

    varying = [key for key in meters if len(key.texts) > 1]
    return [
        Series(
            rows,
            " ".join(sorted(said(others, rows), key=is_unit)),
            " ".join(said(varying or meters[:1], rows)),
        )
        for rows in all_rows
    ]
