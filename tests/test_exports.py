"""Whole files as utilities and devices write them."""

import gzip
import io
import random
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from meter_files import KWH, found_in, meters_in, saved, table, times, zipped

from wattshed.datasites.readers import limits, read_meter_file, unpacking
from wattshed.datasites.zones import zone_named
from wattshed.protocol.errors import InputError

EXPORTS = Path(__file__).with_name("exports")
MADE_UP = pd.read_csv(EXPORTS / "expected.csv", index_col="file")["total_import_kwh"]
GREEN_BUTTON = (EXPORTS / "green_button.xml").read_text()


@pytest.mark.parametrize("name", MADE_UP.index)
@pytest.mark.parametrize(
    "pack",
    [bytes, gzip.compress, lambda data: zipped({"a/b.gz": gzip.compress(data), "README": "Hello"})],
)
def test_each_made_up_export_gives_its_kwh(tmp_path, name, pack):
    found = found_in(tmp_path, pack((EXPORTS / name).read_bytes()))
    assert found.import_kwh == pytest.approx(MADE_UP[name])
    assert "EXAMPLE" not in found.model_dump_json()


def test_each_real_export_gives_its_kwh_and_span(public_data):
    for sample in pd.read_csv(public_data / "exports" / "real-expected.csv").itertuples():
        (found,) = meters_in(public_data / "exports" / "real" / sample.file)
        assert found.import_kwh == pytest.approx(sample.total_import_kwh, rel=1e-5), sample.file
        assert found.interval_s == sample.interval_s
        first, last, ends = (
            pd.Timestamp(sample.first),
            pd.Timestamp(sample.last),
            "ENDS" in sample.notes,
        )
        assert found.first == first - pd.Timedelta(seconds=sample.interval_s * ends)
        assert (found.end if ends or "cumulative" in sample.unit else found.last) == last


WORDS = [  # date, time, start, end, import, export, direction, value
    ("Date", "Time", "Start", "End", "Import", "Export", "Direction", "Value"),
    ("Datum", "Uhrzeit", "Von", "Bis", "Netzbezug", "Einspeisung", "Richtung", "Wert"),
    ("Date", "Heure", "Début", "Fin", "Soutirage", "Injection", "Sens", "Valeur"),
    ("Datum", "Tijd", "Van", "Tot", "Afname", "Teruglevering", "Richting", "Waarde"),
    ("Fecha", "Hora", "Desde", "Hasta", "Consumo", "Excedentes", "Tipo", "Valor"),
]
SPELLINGS = [
    ("%Y-%m-%d", "%H:%M:%S"),
    ("%d.%m.%Y", "%H:%M"),
    ("%m/%d/%Y", "%I:%M %p"),
    ("%d %b %y", "%R"),
]


def _workbook(frame):
    frame.to_excel(book := io.BytesIO(), index=False, startrow=2, startcol=1)
    return book.getvalue()


@settings(max_examples=150)
@given(
    seed=st.integers(0, 999),
    words=st.sampled_from(WORDS),
    night=st.sampled_from(["2025-03-29", "2025-10-25", "2025-06-14"]),
    step_s=st.sampled_from([900, 1800, 3600]),
    unit=st.sampled_from(["W", "kW", "Wh", "kWh"]),
    register=st.booleans(),
    stamps=st.sampled_from(["start", "end", "both", "apart", "offset", "unix"]),
    spelling=st.sampled_from(SPELLINGS),
    long=st.booleans(),
    newest_first=st.booleans(),
    saving=st.sampled_from([",.", ";,", "\t.", "xlsx", "parquet"]),
)
def test_a_random_series_in_a_random_layout_reads_back_the_same(
    tmp_path_factory,
    seed,
    words,
    night,
    step_s,
    unit,
    register,
    stamps,
    spelling,
    long,
    newest_first,
    saving,
):
    date, time, start, end, imported, exported, direction, value = words
    edges = times(2 * 86_400 // step_s + 1, night, f"{step_s}s", "Europe/Paris")
    watts = np.random.default_rng(seed).uniform(0, 3000, (2, len(edges) - 1)).round()
    values = watts * {"W": 1, "kW": 1e-3, "Wh": step_s / 3600, "kWh": step_s / 3.6e6}[unit]
    starts, ends, both = edges[:-1], edges[1:], " ".join(spelling)
    if register := register and unit.endswith("h"):
        values, starts = np.cumsum(np.insert(values, 0, 1234.5, axis=1), axis=1), edges
    when = {
        "start": {start: starts.strftime(both)},
        "end": {end: (edges if register else ends).strftime(both)},
        "both": {start: starts.strftime(both)} | ({} if register else {end: ends.strftime(both)}),
        "apart": {date: starts.strftime(spelling[0]), time: starts.strftime(spelling[1])},
        "offset": {time: [one.isoformat() for one in starts]},
        "unix": {time: starts.as_unit("s").asi8},
    }[stamps]
    flows = dict(zip((imported, exported), values.round(6), strict=True))
    if long:
        rows = (
            pd.DataFrame(when | {direction: name, f"{value} [{unit}]": one})
            for name, one in flows.items()
        )
        frame = pd.concat(rows).sort_index(kind="stable")
    else:
        frame = pd.DataFrame(when | {f"{name} ({unit})": one for name, one in flows.items()})
    frame = frame[:: -1 if newest_first else 1]
    if saving == "xlsx":
        content = _workbook(frame)
    elif saving == "parquet":
        content = frame.to_parquet(index=False)
    else:
        content = "Customer 7\n\n" + frame.to_csv(index=False, sep=saving[0], decimal=saving[1])

    path = saved(tmp_path_factory.mktemp("layout"), content)
    readings = read_meter_file(path, zone_named("Europe/Paris"))
    assert readings.start_s.tolist() == edges[:-1].as_unit("s").asi8.tolist()
    assert set(readings.duration_s) == {step_s}
    np.testing.assert_allclose(readings.columns["mains_w"], watts[0] - watts[1], atol=0.02)
    np.testing.assert_allclose(readings.columns["export_w"], watts[1], atol=0.02)


def test_a_spreadsheets_own_dates_and_times_are_read(tmp_path):
    at = times(48, zone=None)
    frame = pd.DataFrame({"Date": at.normalize(), "Time": at.time, "kWh": np.tile(KWH, 8)})
    for one in (frame, pd.DataFrame({"When": at, "kWh": frame["kWh"]})):
        found = found_in(tmp_path, _workbook(one))
        assert (found.import_kwh, found.last) == (48, times(48)[-1])


def nem12(*records):
    return "\n".join(["100,NEM12,202503200000,A,B", *records, "900"])


def channel(suffix, unit="kWh", minutes=30, nmi="NMI1"):
    return f"200,{nmi},E1,1,{suffix},N1,M1,{unit},{minutes},"


def day(date, value, count=48, quality="A"):
    return f"300,{date},{f'{value},' * count}{quality},,,20250320000000,"


def test_nem12_adds_import_channels_and_takes_the_latest_record_of_a_day(tmp_path):
    content = nem12(
        *(channel("E1"), day(20250314, 9), day(20250314, 0.5), day(20250315, 0, quality="N")),
        *(channel("E1", "WH", 5), day(20250316, 100, 288, "V"), "400,1,144,N,,", "400,145,288,A,,"),
        *(channel("E2"), day(20250314, 0.25), channel("B1"), day(20250314, 0.1)),
        *(channel("Q1", "kVArh"), day(20250314, 7)),
    )
    found = found_in(tmp_path, content, "Australia/Sydney")
    assert (found.import_kwh, found.export_kwh) == pytest.approx((24 + 14.4 + 12, 4.8))
    assert (found.first, found.gap_share) == (pd.Timestamp("2025-03-14T00:00+10:00"), 0.5)


def test_nem12_meters_are_apart_and_a_short_record_is_refused(tmp_path):
    two = nem12(channel("E1"), day(20250314, 1), channel("E1", nmi="NMI2"), day(20250314, 2))
    assert {one.meter: one.import_kwh for one in meters_in(saved(tmp_path, two))} == {
        "NMI1": 48,
        "NMI2": 96,
    }
    with pytest.raises(InputError, match="line 3"):
        found_in(tmp_path, nem12(channel("E1"), day(20250314, 1, count=47)))


def test_green_button_counts_a_day_once_if_it_is_also_there_by_the_hour(tmp_path):
    entries = GREEN_BUTTON.split("<entry>")
    daily = (
        "<IntervalReading><timePeriod><duration>86400</duration><start>1777593600</start>"
        "</timePeriod><value>12276000</value></IntervalReading>"
    )
    block = (
        entries[-1].partition("<IntervalReading>")[0]
        + daily
        + "</IntervalBlock></content></entry></feed>"
    )
    content = "<entry>".join([*entries[:-1], block]).replace("Direction>19<", "Direction>1<")
    found = found_in(tmp_path, content)
    assert (found.import_kwh, found.interval_s) == (12.276, 3600)


def test_green_button_expands_no_entity_and_takes_no_gas(tmp_path):
    (tmp_path / "secret").write_text("999")
    entity = f'?><!DOCTYPE feed [<!ENTITY x SYSTEM "{(tmp_path / "secret").as_uri()}">]>'
    content = GREEN_BUTTON.replace("?>", entity, 1).replace(">500000<", ">&x;<")
    assert found_in(tmp_path, content).import_kwh == 11.776
    with pytest.raises(InputError, match="electricity"):
        found_in(tmp_path, GREEN_BUTTON.replace("<uom>72", "<uom>169"))


def test_an_archive_joins_one_meters_files_and_parts_those_that_contradict(tmp_path):
    hourly, finer = (
        table({"kWh": KWH}),
        table({"kWh": KWH[:3].repeat(4) / 4}, times(12, step="15min")),
    )
    later = table({"kWh": KWH}, times(first="2025-03-15"))
    found = found_in(tmp_path, zipped({"1H.csv": hourly, "15MIN.csv": finer, "next.csv": later}))
    assert (found.import_kwh, found.rows) == (12, 12 + 3 + 6)

    homes = zipped({"a.csv": hourly, "b.csv": table({"kWh": 2 * KWH})})
    assert {one.meter: one.import_kwh for one in meters_in(saved(tmp_path, homes))} == {
        "a.csv": 6,
        "b.csv": 12,
    }


def test_a_worksheets_name_tells_export_and_gas_from_the_mains(tmp_path):
    with pd.ExcelWriter(book := io.BytesIO()) as writer:
        for name, share in {"Einspeisung": 0.5, "Bezug": 1, "Gas": 3}.items():
            frame = pd.DataFrame({"Zeit": times(zone=None), "kWh": KWH * share})
            frame.to_excel(writer, sheet_name=name, index=False)
        frame[:1].to_excel(writer, sheet_name="Summe", index=False)
    found = found_in(tmp_path, book.getvalue())
    assert (found.import_kwh, found.export_kwh) == (6, 3)


def far_cell():
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["ZZ60000"] = 1
    book.save(packed := io.BytesIO())
    return packed.getvalue()


def one_text_many_times():
    texts = pd.Categorical.from_codes(np.zeros(10_000, int), ["x" * 10**5])
    return pd.DataFrame({"note": texts}).to_parquet(compression="zstd")


def nested(depth):
    content = table({"kWh": KWH}).encode()
    for _ in range(depth):
        content = gzip.compress(content)
    return content


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (nested(4), "over 3 deep"),
        (gzip.compress(b"0" * 300_000), "bytes when unpacked"),
        (zipped({"a": "0" * 150_000, "b": "0" * 150_000}), "bytes when unpacked"),
        (zipped(dict.fromkeys(map(str, range(2001)), "")), "over 2,000 files"),
        (b"time" + b",kWh" * 10_000 + b"\n", "over 10,000 columns"),
        (b"0" * 300_000, "over 250,000 bytes"),
        (far_cell(), "cells"),
        (one_text_many_times(), "bytes when unpacked"),
        (table({f"{n} kW": KWH for n in range(999)}) + "\n" * 9999, "rows are empty"),
        (table({"duration_s": [1e12] * 6, "kW": KWH[::-1]}, times(step="YS")), "after 2099"),
        (b"<feed>" + b"<a>" * 3000, "XML is damaged"),
        (GREEN_BUTTON.replace("1777597200", "0"), "over 30 years"),
        (table({"kWh": KWH}, spelling="%d.%m.%Y %R") + "31.12.9999 00:00,1\n", "after 2099"),
        (table({"kWh": KWH}, spelling="%s") + "0,1\n", "wrong date"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_input_past_a_limit_is_refused(tmp_path, monkeypatch, content, cause):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 250_000)
    with pytest.raises(InputError, match=cause):
        found_in(tmp_path, content)


def test_a_file_that_packs_like_no_meter_file_is_refused_below_the_size_limit(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(unpacking, "ANY_RATIO_BYTES", 10_000)
    assert found_in(tmp_path, nested(3)).import_kwh == 6
    with pytest.raises(InputError, match="when unpacked"):
        found_in(tmp_path, gzip.compress(b"0" * 10**6))


def test_a_damaged_file_is_read_or_refused_and_never_crashes(tmp_path):
    frame, chance, refused = (
        pd.DataFrame({"time": times(zone=None), "kWh": KWH}),
        random.Random(0),
        0,
    )
    samples = [(EXPORTS / name).read_bytes() for name in MADE_UP.index]
    samples += [_workbook(frame), frame.to_parquet(), zipped({"a": samples[0]})]
    samples.append(nem12(channel("E1"), day(20250314, 1), "400,1,2,N,,").encode())
    for sample in samples * 25:
        at, length = chance.randrange(len(sample)), chance.choice([1, 1, 5, 40, 10**6])
        put = chance.choice([b"", b",", b'"', b"\n", b"9999", b"-", b":", b"x"])
        try:
            found_in(tmp_path, sample[:at] + put + sample[at + length :])
        except InputError as refusal:
            refused += 1
            assert "\n" not in str(refusal)
    assert 20 < refused < 200
