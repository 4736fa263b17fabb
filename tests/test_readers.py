import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import UTC

from wattshed.datasites.inspection import inspect
from wattshed.datasites.readers import read_meter_file
from wattshed.datasites.zones import zone_named
from wattshed.protocol.errors import InputError

HEADER = "timestamp,mains_w\n"
TIME_SPELLINGS = [
    "%Y-%m-%dT%H:%M:%SZ",
    "%Y-%m-%d %H:%M",
    "%Y-%m-%d %H:%M:%S%z",
    "%Y/%m/%d %H:%M:%S",
    "%d.%m.%Y %H:%M",
    "%d/%m/%Y %H:%M",
    "%m/%d/%Y %I:%M %p",
    "%d %b %Y %H:%M",
]


def read(tmp_path, content, zone=UTC):
    path = tmp_path / "meter.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_meter_file(path, zone)


def rows(times, watts=1000):
    return HEADER + "".join(f"{time},{watts}\n" for time in times)


@given(
    seed=st.integers(0, 999),
    marks=st.sampled_from([",.", ";,", ";.", "\t.", "\t,", "|.", ",,"]),
    spelling=st.sampled_from(TIME_SPELLINGS),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    title=st.sampled_from(["", "Zähler 7; März\n\n"]),
    case=st.sampled_from([str, str.upper, lambda name: f" {name.replace('_w', ' (W)')}"]),
    pack=st.sampled_from([bytes, gzip.compress]),
    order=st.sampled_from([1, -1]),
)
def test_a_file_reads_the_same_however_it_was_saved(
    tmp_path_factory, seed, marks, spelling, encoding, newline, title, case, pack, order
):
    times = pd.date_range("2025-03-12 22:00", periods=30, freq="30min", tz="UTC", name="timestamp")
    watts = np.random.default_rng(seed).uniform(-500, 5000, (30, 2)).round(1)
    watts[3, 1] = np.nan
    table = pd.DataFrame(watts, times, ["mains_w", "fridge_w"]).reset_index().rename(columns=case)
    text = table[::order].to_csv(sep=marks[0], decimal=marks[1], date_format=spelling, index=False)
    content = pack((title + text).replace("\n", newline).encode(encoding))

    readings = read(tmp_path_factory.mktemp("saved"), content)
    assert readings.start_s.tolist() == [time.timestamp() for time in times]
    np.testing.assert_array_equal(np.stack([*readings.columns.values()], 1), watts)
    assert list(readings.columns) == ["mains_w", "fridge_w"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no table"),
        ("time,power\n2025-01-01,3\n2025-01-02,2\n", "--unit"),
        (HEADER, "no readings"),
        (rows(["2025-01-01T00:00Z"]), "fewer than two"),
        (rows(["2025-01-01T00:00Z", "2025-01-01T00:01Z"], ""), "no values for the mains"),
        (rows(["2025-01-01T00:00Z", "2025-01-01T00:01Z"], "lots"), "mains_w holds 'lots'"),
        (rows(["2025-01-01T00:00Z", "2025-01-01T00:01Z"], "1,5"), "has 3 cells"),
        (rows(["2025-01-01T00:00Z", "2025-01-01T00:01Z"], '"1,500"'), "thousands separator"),
        ("timestamp;mains_w\n2025-01-01;1.500\n2025-01-02;900\n", "thousands separator"),
        (rows(["01/02/2025 00:00", "01/02/2025 00:01"]), "day or the month"),
        (rows(["2025-01-01T00:00Z", "2025-13-01T00:00Z"]), "cannot read the time '2025-13-01"),
        (rows(["00:00", "00:30"]), "no column of dates"),
        (rows(["1970-01-01T00:00Z", "2025-01-01T00:00Z"]), "over 30 years"),
        (rows(["9999-01-01T00:00Z", "9999-01-01T00:01Z"]), "wrong date"),
        (HEADER + "2025-01-01,1\n2025-01-01,2\n2025-01-02,2\n", "two rows give different"),
        ("timestamp,mains_w,Mains_W\n2025-01-01,1,2\n", "two columns are named mains_w"),
        (HEADER + '2025-01-01 00:00,"1\n2025-01-01 00:01,2\n', "never closed"),
        (gzip.compress(rows(range(999)).encode())[:-30], "cut-off archive"),
        (np.random.default_rng(0).bytes(4000), "not text"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_gets_one_line_that_names_it_and_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read(tmp_path, content)
    assert "meter.csv" in str(refusal.value)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(("day", "hours"), [("2025-03-30", 23), ("2025-10-26", 25)])
@pytest.mark.parametrize("order", [1, -1])
def test_local_times_keep_their_place_when_the_clocks_change(tmp_path, day, hours, order):
    times = pd.date_range(day, periods=hours, freq="h", tz="Europe/Paris")
    lines = [f"{time:%F %R},{number}\n" for number, time in enumerate(times)]
    readings = read(tmp_path, HEADER + "".join(lines[::order]), zone_named("europe/paris"))
    assert readings.start_s.tolist() == [time.timestamp() for time in times]
    assert readings.columns["mains_w"].tolist() == list(range(hours))
    assert "Europe/Paris" in readings.notes.assumed[0]


def test_gaps_stay_gaps_and_each_span_keeps_its_interval(tmp_path):
    hourly = pd.date_range("2025-01-01", periods=12, freq="h", tz="UTC")
    by_minute = pd.date_range("2025-01-01 12:00", periods=120, freq="min", tz="UTC")
    times = [*hourly, *by_minute.delete([30, *range(60, 89)])]
    content = rows([*times, times[-1]]) + "Total,99\n"
    found = inspect("file", read(tmp_path, content), UTC)
    assert (found.import_kwh, found.interval_s, found.last) == (13.5, 60, by_minute[-1])
    assert found.gap_share == pytest.approx(0.5 / 14)
    assert len(found.problems) == 4


def write_redd(folder, labels, watts):
    (folder / "labels.dat").write_text("".join(f"{n} {x}\n" for n, x in enumerate(labels, 1)))
    for number, power_w in watts.items():
        seconds = np.arange(0, 3600, 1 if labels[number - 1] == "mains" else 4) + 1_303_084_800
        seconds[[5, 6]] = seconds[[6, 5]]
        (folder / f"channel_{number}.dat").write_text("".join(f"{s} {power_w}\n" for s in seconds))


@pytest.mark.parametrize(("mains", "kwh"), [({1: 600, 2: 400}, 1.0), ({}, 0.3)])
def test_redd_circuits_of_one_kind_are_summed(tmp_path, mains, kwh):
    labels = ["mains", "mains", "lighting", "lighting", "dishwaser", "oven"]
    write_redd(tmp_path, labels, mains | {3: 20, 4: 30, 5: 100, 6: 150})
    found = inspect("house", read_meter_file(tmp_path, UTC), UTC)
    assert found.import_kwh == pytest.approx(kwh, rel=2e-3)
    assert found.column_kwh == pytest.approx({"lights_w": 0.05, "dishwasher_w": 0.1}, rel=2e-3)
    assert any("sum of the circuits" in problem for problem in found.problems) == (not mains)


@pytest.mark.parametrize("content", ["", "1 2 3\n4 5 6\n", "a b\n", "inf 1\n1303084800 1\n"])
def test_a_damaged_redd_channel_is_named(tmp_path, content):
    write_redd(tmp_path, ["mains"], {})
    (tmp_path / "channel_1.dat").write_text(content)
    with pytest.raises(InputError, match=r"channel_1\.dat"):
        read_meter_file(tmp_path, UTC)


def test_real_redd_files_read_as_pandas_reads_them(public_data):
    path = public_data / "redd" / "house_5.csv.gz"
    found = inspect("house", read_meter_file(path, UTC), UTC)
    assert found.import_kwh == pytest.approx(pd.read_csv(path)["mains_w"].sum() * 3 / 3.6e6)

    raw = inspect("house", read_meter_file(public_data / "redd-raw" / "house_5", UTC), UTC)
    assert len(raw.column_kwh) == 5
    assert 0 < sum(raw.column_kwh.values()) < raw.import_kwh
