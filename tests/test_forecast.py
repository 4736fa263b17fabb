"""`wattshed forecast` on files, and the data commands."""

import gzip
import hashlib
import http.server
import io
import threading
import zipfile

import numpy as np
import pandas as pd
import pytest
from support import wattshed, write_hourly

from wattshed.datasites.forecast import forecast
from wattshed.datasites.readers import read_meter_file
from wattshed.datasites.zones import zone_named
from wattshed.lab import citylearn
from wattshed.protocol.errors import InputError


@pytest.fixture
def home(tmp_path):
    """Three weeks from Monday 3 March 2025, highest at noon."""
    return write_hourly(tmp_path / "home.csv", 12)


def edited(path, edit):
    table = edit(pd.read_csv(path))
    table.to_csv(new := path.with_name("edited.csv"), index=False)
    return new


def in_utc(path, *arguments, **options):
    return forecast(path, *arguments, **{"timezone": "UTC"} | options)


def test_mock_homes_are_forecast_with_their_weather_and_no_study(tmp_path):
    done = wattshed("data", "mock", "homes", "--task", "forecast", "--homes", "1", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    command = "forecast homes/home_1.csv --weather homes/_weather.csv --hours 96 --out f.csv"
    done = wattshed(*command.split(), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    table = pd.read_csv(tmp_path / "f.csv")
    assert list(table) == ["timestamp", "mains_w", "p10_w", "p90_w"]
    assert (len(table.dropna()), table["timestamp"][0]) == (96, "2025-05-26T00:00:00Z")


@pytest.mark.parametrize("hours", [1, 24])
def test_a_backtest_gives_what_a_forecast_would_have_given_then(home, hours):
    backtest = in_utc(home, backtest_from="2025-03-20", hours=hours)
    assert len(backtest) == 4 * 24
    then = in_utc(edited(home, lambda table: table[: 19 * 24]), hours=hours)
    pd.testing.assert_frame_equal(backtest.loc[then.index], then, atol=0.2)


def test_a_backtest_has_a_row_for_each_hour_of_a_gap(home):
    path = edited(home, lambda table: table.drop(range(200, 400)))
    assert len(in_utc(path, backtest_from="2025-03-10T00:00Z").dropna()) == 14 * 24


def test_finer_readings_give_the_same_forecast(home):
    def by_quarters(table):
        quarters = table.loc[table.index.repeat(4)].reset_index(drop=True)
        quarters["timestamp"] = pd.date_range(
            table["timestamp"][0], periods=len(quarters), freq="15min"
        )
        return quarters.assign(mains_w=quarters["mains_w"] + np.resize([-9, 9], len(quarters)))

    pd.testing.assert_frame_equal(in_utc(edited(home, by_quarters)), in_utc(home))


@pytest.mark.parametrize(
    ("zone", "first_day"),
    [
        ("Europe/Zurich", "2025-03-09"),
        ("Europe/Zurich", "2025-10-05"),
        ("Asia/Kolkata", "2025-03-03"),
    ],
)
@pytest.mark.parametrize("backtest_days", [0, 3])
def test_the_peak_stays_at_local_noon_when_clocks_change(tmp_path, zone, first_day, backtest_days):
    times = pd.date_range(first_day, periods=(21 + backtest_days) * 24, freq="h", tz=zone)
    noise_w = np.random.default_rng(0).normal(0, 20, len(times))
    table = pd.DataFrame({"timestamp": times, "mains_w": 300 + 3000 * (times.hour == 12) + noise_w})
    table.to_csv(tmp_path / "home.csv", index=False)
    options = {"backtest_from": str(times[21 * 24])} if backtest_days else {"hours": 72}
    found = forecast(tmp_path / "home.csv", timezone=zone, **options).tz_convert(zone)
    assert (found.index[1:] - found.index[:-1] == pd.Timedelta("1h")).all()
    assert [(t.hour, t.minute) for t in found.index[found["mains_w"] > 2500]] == [(12, 0)] * 3


@pytest.mark.parametrize(
    ("country", "zone", "first_day", "changes"),
    [
        ("CH", "Europe/Zurich", "2025-03-09", True),
        ("US", "America/Chicago", "2025-10-12", True),
        ("IE", "Europe/Dublin", "2025-10-05", True),
        ("NZ", "Pacific/Auckland", "2025-03-15", True),
        ("JP", "Asia/Tokyo", "2025-03-09", False),
    ],
)
def test_in_utc_people_still_follow_their_countrys_summer_time(
    tmp_path, country, zone, first_day, changes
):
    times = pd.date_range(first_day, periods=24 * 24, freq="h", tz=zone)
    noise_w = np.random.default_rng(0).normal(0, 20, len(times))
    table = pd.DataFrame({"timestamp": times, "mains_w": 300 + 3000 * (times.hour == 15) + noise_w})
    table[: 21 * 24].to_csv(tmp_path / "home.csv", index=False)

    def last_peak_hour(**options):
        found = in_utc(tmp_path / "home.csv", hours=72, **options).tz_convert(zone)
        return found["mains_w"][-24:].idxmax().hour

    assert last_peak_hour(country=country) == 15
    assert (last_peak_hour() != 15) == changes


def test_holidays_come_from_the_file_or_else_from_the_country(tmp_path):
    times = pd.date_range("2025-11-27", periods=29 * 24, freq="h", tz="UTC")
    at_work = (times.day_of_week < 5) & (abs(times.hour - 13) < 5)
    mains_w = (1000 + 9000 * at_work) * np.random.default_rng(0).normal(1, 0.05, len(times))
    table = pd.DataFrame(
        {"timestamp": times, "mains_w": np.where(times.day == 25, np.nan, mains_w)}
    )

    def works_at_christmas(country, **columns):
        table.assign(**columns).to_csv(tmp_path / "office.csv", index=False)
        return (
            in_utc(tmp_path / "office.csv", country=country)["mains_w"]["2025-12-25 12:00"] > 5000
        )

    assert works_at_christmas(None)
    assert not works_at_christmas("ch-zh")
    assert not works_at_christmas(None, holiday=(times.day == 25) * 1)
    assert works_at_christmas("CH", holiday=0)


@pytest.mark.parametrize(
    ("edit", "options", "cause"),
    [
        (lambda table: table[:47], {}, "needs 48 hours .* has 47"),
        (lambda table: table.assign(mains_w=230), {}, "reads 230 W"),
        (lambda table: table[::24], {}, "no hourly or finer"),
        (None, {"backtest_from": "2025-03-04"}, "at 2025-03-04 00:00 has 24"),
        (None, {"backtest_from": "2025-03-24"}, "runs from 2025-03-03 00:00 to 2025-03-24 00:00"),
        (None, {"backtest_from": "0001-01-01"}, "runs from"),
        (None, {"backtest_from": "03/04/2025"}, "cannot read"),
        (None, {"country": "Atlantis"}, "no known holidays"),
        (None, {"country": "MON"}, "no known holidays"),
        (None, {"country": "CH-XX"}, "no known holidays"),
    ],
)
def test_what_cannot_be_forecast_is_refused_with_the_cause(home, edit, options, cause):
    with pytest.raises(InputError, match=cause):
        in_utc(edited(home, edit) if edit else home, **options)


@pytest.mark.parametrize(
    ("start", "days", "step", "values", "cause"),
    [
        ("2025-03-01", 23, "h", {"temperature_c": 5}, "no temperature near 2025-03-24"),
        ("2025-03-01", 30, "D", {"temperature_c": 5}, "at least every 6 hours"),
        ("2025-03-23", 3, "h", {"temperature_c": 5}, "Add earlier rows"),
        ("2025-03-01", 30, "h", {"temperature_c": 278}, "degrees Celsius"),
        ("2025-03-01", 30, "h", {"wind": 5}, "no temperature_c values"),
    ],
)
def test_unusable_weather_is_refused_with_the_cause(home, start, days, step, values, cause):
    times = pd.date_range(start, pd.Timestamp(start) + pd.Timedelta(days=days), freq=step)
    pd.DataFrame({"timestamp": times} | values).to_csv(path := home.with_name("weather.csv"))
    with pytest.raises(InputError, match=cause):
        in_utc(home, weather=path)


def test_a_model_of_the_other_task_is_named_as_such(home, simulated):
    with pytest.raises(InputError, match="splits a load into appliances"):
        in_utc(home, simulated / "out/study")
    assert len(forecast(simulated / "out/sites/home_1")) == 24


@pytest.fixture
def wheel(monkeypatch):
    """A stand-in for CityLearn's wheel, served on loopback."""
    header = "Day Type,Indoor Temperature [C],Indoor Relative Humidity [%],Equipment Electric Power"
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for zone, number in np.ndindex(4, 9):
            rows = f"{header} [kWh]\n8,21.5,40,{zone}.{number}1\n2,22,41,1.5\n"
            archive.writestr(citylearn.MEMBER.format(zone + 1, number + 1), rows)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path == "/wheel" else 404)
            self.end_headers()
            self.wfile.write(packed.getvalue())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(citylearn, "URL", f"http://127.0.0.1:{server.server_port}/wheel")
        yield packed.getvalue()
        server.shutdown()


def test_citylearn_is_converted_only_from_the_right_bytes(tmp_path, wheel, monkeypatch):
    with pytest.raises(InputError, match="does not have the hash"):
        citylearn.fetch_citylearn(tmp_path)
    assert not any(tmp_path.iterdir())

    monkeypatch.setattr(citylearn, "SHA256", hashlib.sha256(wheel).hexdigest())
    assert citylearn.fetch_citylearn(tmp_path) == 36
    path = tmp_path / "zone3_building5.csv.gz"
    assert b"2017-01-01T00:00:00Z,2410,21.5,40,1\n" in gzip.decompress(path.read_bytes())
    assert read_meter_file(path, zone_named("UTC")).interval_s == 3600

    monkeypatch.setattr(citylearn, "URL", f"{citylearn.URL}-gone")
    with pytest.raises(InputError, match="Cannot download"):
        citylearn.fetch_citylearn(tmp_path / "again")
