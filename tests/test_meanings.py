"""One small table for each way in which a meter file can be misread."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from meter_files import KWH, found_in, meters_in, saved, states, table, times

from wattshed.datasites.spans import Spans, overlaid
from wattshed.protocol.errors import InputError

DAY = np.tile(KWH, 4)
SUN = np.array([0, 1, 3, 3, 1, 0])


def long(key, series, value="kWh"):
    rows = [table({key: [name] * len(one), value: one}) for name, one in series.items()]
    return rows[0] + "".join(one.partition("\n")[2] for one in rows[1:])


def across(headings):
    rows = [f"2025-03-{day},{','.join(map(str, DAY))},24\n" for day in (14, 15)]
    return f"Date,{','.join(headings)},Total kWh\n" + "".join(rows)


def sections(*titled):
    return "".join(f"{title}\n{table({'kWh': values})}\n" for title, values in titled)


TRAPS = {
    "k Watts": (table({"Mains (k Watts)": KWH}), 6, 0),
    "unit in a row": (table({"Use": KWH}).replace("\n", "\n,Wh\n", 1), 0.006, 0),
    "unit in cells": (table({"Use": [f"{one} kWh" for one in KWH]}), 6, 0),
    "unit above": ("Einheit:,kWh\n" + table({"Wert": KWH}), 6, 0),
    "W·h": (table({"Energy (W·h)": KWH * 1000}, times(step="15min")), 6, 0),
    "a figure above": ("Contracted power,4.6 kW\nUnit,Wh\n" + table({"Use": KWH * 1000}), 6, 0),
    "a row counter": (table({"index": range(6), "Sum (kWh)": KWH}), 6, 0),
    "no-reading codes": (table({"Import (Wh)": [500, -9999, 65535, 700]}), 1.2, 0),
    "a price": (table({"Import rate (p per kWh)": KWH + 24, "Consumption (kWh)": KWH}), 6, 0),
    "a comparison": (table({"Your usage kWh": KWH, "Average home usage kWh": SUN}), 6, 0),
    "import below zero": (table({"Consumption (kWh)": -KWH}), 6, 0),
    "a ramp of use": (table({"Consumption (kWh)": np.arange(1, 25) / 10}), 30, 0),
    "monthly register": (table({"kWh": [8000, 8300, 8550]}, times(3, step="MS")), 550, 0),
    "short register": (table({"kWh": [10, 10.5, 11]}), 1, 0),
    "small spike": (table({"Meter reading (kWh)": [500, 501, 505, 503, 504, 506]}), 6, 0),
    "replaced early": (table({"Import kWh": [5000, 5001, *(3 + np.cumsum(KWH))]}), 6.5, 0),
    "slow export register": (
        table({"Import kWh": 900 + np.cumsum(KWH), "Export kWh": [1.25] * 5 + [1.5]}),
        5.5,
        0.25,
    ),
    "tariffs named like things": (
        table({"Rate": ["Solar Sponge", "Night EV"] * 3, "kWh": KWH}),
        6,
        0,
    ),
    "directions in turn": (table({"Direction": ["in"] * 5 + ["out"], "kW": KWH}), 4, 2),
    "export named above": ("Direction,Export\n" + table({"Mains (kWh)": KWH, "kWh": SUN}), 6, 8),
    "load, solar and export": (
        table({"Home (kWh)": KWH, "Solar (kWh)": SUN, "Export (kWh)": (SUN - KWH).clip(0)}),
        2.5,
        4.5,
    ),
    "missing rows": (
        table({"kW": DAY[:12]}, times(19)[[0, 1, 2, 4, 5, 8, 9, 10, 14, 15, 17, 18]]),
        12,
        0,
    ),
    "a daily total beside": (table({"Usage kWh": DAY, "Usage sum kWh": [24] + [None] * 23}), 24, 0),
    "units that differ by cell": (table({"Grid": ["500 W", "-1.5 kW", "2 kW"]}), 2.5, 1.5),
    "export above zero": (table({"Grid (kW)": SUN - KWH, "PV (kW)": SUN}), 2.5, 4.5),
    "routes": (
        table(
            {
                f"{one} (kWh)": KWH
                for one in ("PV to Grid", "Grid to Home", "Grid to Battery", "PV to Home")
            }
        ),
        12,
        6,
    ),
    "durations": (table({"Duration (min)": [30] * 6, "kW": KWH}), 3, 0),
    "steady use": (table({"Usage (kWh)": [0.75] * 24}), 18, 0),
    "rising use": (table({"Usage (kWh)": [0.1, 0.2, 0.3, 0.4]}), 1, 0),
    "new register": (table({"kWh": np.cumsum([0, *DAY])}), 24, 0),
    "spike": (table({"kWh": [500, 501, 99999, 503, 504]}), 4, 0),
    "zeros at first": (table({"kWh": [0, 0, 7500, 7501, 7502, 7503]}), 3, 0),
    "zeros for a while": (table({"kWh": [7500, 7501, 0, 0, 0, 7505, 7506]}), 6, 0),
    "higher new meter": (table({"kWh": [100, 101, 102, 8000, 8001, 8002]}), 4, 0),
    "daily register": (table({"Energy today (kWh)": np.tile(np.cumsum(DAY), 3)}), 71.5, 0),
    "net register": (
        table({"Meter reading (kWh)": 9000 + np.cumsum([0, 2, 2, -1, -1, -1, -1, -1, 3])}),
        7,
        5,
    ),
    "idle export register": (
        table({"Import kWh": 900 + np.cumsum([0, *KWH]), "Export kWh": [3.0] * 7}),
        6,
        0,
    ),
    "register beside use": (
        table({"Zählerstand (kWh)": 900 + np.cumsum(KWH), "Verbrauch (kWh)": KWH}),
        6,
        0,
    ),
    "phases": (table({f"Power L{n} (kW)": KWH for n in (1, 2, 3)}), 18, 0),
    "phases and total": (table({"L1 (kW)": KWH, "L2 (kW)": KWH, "Total (kW)": 2 * KWH}), 12, 0),
    "tariffs": (table({"Peak kWh": KWH * (SUN > 0), "Off-peak usage kWh": KWH * (SUN == 0)}), 6, 0),
    "tariffs by other names": (
        table({"Import weekday kWh": KWH * (SUN > 0), "Import weekend kWh": KWH * (SUN == 0)}),
        6,
        0,
    ),
    "tariff in force": (
        table({"Tariff": ["Day", "Night"] * 3, "kWh": 900 + np.cumsum(KWH)}),
        5.5,
        0,
    ),
    "power beside energy": (table({"Demand (kW)": 2 * KWH, "Usage (kWh)": KWH}), 6, 0),
    "money, gas and volts": (
        table({"Cost (£)": KWH * 9, "Gas (kWh)": KWH * 4, "Volts": KWH + 230, "kWh": KWH}),
        6,
        0,
    ),
    "OBIS": (table({"1-1:2.29.0 kWh": SUN, "1-1:1.29.0 kWh": KWH}), 6, 8),
    "export below zero": (table({"Export (kWh)": -SUN, "Import (kWh)": KWH}), 6, 8),
    "signed mains": (table({"Grid (kW)": KWH - SUN, "Solar (kW)": SUN}), 2.5, 4.5),
    "load and solar": (table({"Consumption (kWh)": KWH, "PV (kWh)": SUN}), 2.5, 4.5),
    "production at a utility": (table({"Consommation (kWh)": KWH, "Production (kWh)": SUN}), 6, 8),
    "gas rows": (long("Type", {"Natural gas usage": 3 * KWH, "Electric usage": KWH}), 6, 0),
    "remarks": (table({"Status": ["Read", "No consumption"] * 3, "kWh": KWH}), 6, 0),
    "a column for each time": (across([f"{n}:00 kWh" for n in range(24)]), 48, 0),
    "a column for each hour's end": (across([f"{n % 12 + 1} am kWh" for n in range(24)]), 48, 0),
    "sections": (
        sections(("Phase A", KWH), ("Phase B", KWH), ("Returned energy\nPhase A", SUN)),
        12,
        8,
    ),
    "a further table": (
        table({"kWh": KWH}) + "\n" + table({"Peak (VA)": KWH}, times(first="2025-04-14")),
        6,
        0,
    ),
    "a cut-off row": (table({"kWh": KWH, "Note": ["ok"] * 6}) + "2025-03-14T06:00:00Z,1", 6, 0),
    "dates over times": (
        "Heure;kW\n14/03/2025;\n00:00;1\n01:00;2\n15/03/2025;\n00:00;3\n01:00;1\n",
        7,
        0,
    ),
    "on change": (
        states(house_power={0: 100, 360: 2000, 390: 100, 600: "unavailable", 660: 500, 720: 0}),
        2.45,
        0,
    ),
    "tariff sensors": (
        states(import_tariff_1={0: 50, 60: 51, 120: 52}, import_tariff_2={0: 7, 180: 8, 240: 9}),
        4,
        0,
    ),
}


@pytest.mark.parametrize("trap", TRAPS)
def test_each_trap_gives_the_right_kwh(tmp_path, trap):
    content, *kwh = TRAPS[trap]
    found = found_in(tmp_path, content)
    assert [found.import_kwh, found.export_kwh] == pytest.approx(kwh)


def numbered(day, hours):
    return "Fecha;Hora;Consumo_kWh\n" + "".join(f"{day};{hour};1,0\n" for hour in hours)


def ending(clocks):
    return "Bis;kWh\n" + "".join(f"{clock};1,0\n" for clock in clocks)


AUTUMN, SPRING = "2025-10-26T00:00+02:00", "2025-03-30T00:00+01:00"
TIMES = {
    "25 numbered hours": (numbered("26/10/2025", range(1, 26)), AUTUMN, 25),
    "23 numbered hours": (numbered("30/03/2025", range(1, 24)), SPRING, 23),
    "hour 3 skipped": (numbered("30/03/2025", [1, 2, *range(4, 25)]), SPRING, 23),
    "ends by the new clock": (ending(f"26.10.2025 {n}:00" for n in (1, 2, 2, 3, 4)), AUTUMN, 5),
    "ends by the old clock": (ending(f"26.10.2025 {n}:00" for n in (1, 2, 3, 3, 4)), AUTUMN, 5),
    "spring by the old clock": (ending(f"30.03.2025 {n}:00" for n in (1, 2, 4, 5)), SPRING, 4),
    "24:00": (
        numbered("14/06/2025", [f"{n}:00" for n in range(1, 25)]),
        "2025-06-14T00:00+02:00",
        24,
    ),
    "last at midnight": (
        table({"kWh": DAY}, times(24, "2025-06-14 01:00"), "%F %R"),
        "2025-06-14T00:00+02:00",
        24,
    ),
    "ranges": (
        numbered("14 juin 2025", [f"{n}:00 - {n + 1}:00" for n in range(3)]),
        "2025-06-14T00:00+02:00",
        3,
    ),
    "days in a row": (
        table({"kWh": np.tile(DAY, 2)}, times(48, "2025-06-01"), "%d/%m/%Y %R"),
        "2025-06-01T00:00+02:00",
        48,
    ),
    "zone in the header": (
        table({"kWh": KWH}, None, "%F %R", "Time (America/Chicago)"),
        "2025-03-14T05:00Z",
        6,
    ),
    "hour and minute": (
        "Date,Hour,Minute,kWh\n" + "".join(f"2025-06-14,{n},0,1\n" for n in range(4)),
        "2025-06-14T00:00+02:00",
        4,
    ),
    "short ranges": (
        numbered("14/06/2025", ["00-01", "01-02", "02-03"]),
        "2025-06-14T00:00+02:00",
        3,
    ),
    "offset in the header": (
        table({"kWh": KWH}, None, "%F %R", "Time (UTC+05:30)"),
        "2025-03-13T18:30Z",
        6,
    ),
    "offset in a column": (
        table({"Offset": ["-03:00"] * 6, "kWh": KWH}, None, "%F %R"),
        "2025-03-14T03:00Z",
        6,
    ),
    "year first": (
        table({"kWh": np.tile(DAY, 2)}, times(48), "%y-%m-%d %R"),
        "2025-03-14T00:00+01:00",
        48,
    ),
    "spreadsheet days": ("Date,kWh\n45822,1\n45822.0416667,2\n", "2025-06-14T00:00+02:00", 2),
}


@pytest.mark.parametrize("trap", TIMES)
def test_each_way_to_write_times_gives_the_right_hours(tmp_path, trap):
    content, first, hours = TIMES[trap]
    found = found_in(tmp_path, content, "Europe/Madrid")
    assert (found.first, found.rows, found.gap_share) == (pd.Timestamp(first), hours, 0)
    assert found.end - found.first == pd.Timedelta(hours=hours)


PARIS_AUTUMN = times(6, "2025-10-26", zone="Europe/Paris")


@pytest.mark.parametrize(
    ("content", "option", "answer", "kwh"),
    [
        (table({"Value": KWH}), "--unit", {"unit": "KWH"}, 6),
        (
            table({"kWh": KWH}, times(first="2025-02-01"), "%d/%m/%Y %R"),
            "--day-first",
            {"day_first": True},
            6,
        ),
        (table({"kWh": KWH}, PARIS_AUTUMN, "%F %R"), "--timezone", {"timezone": "Europe/Paris"}, 6),
        (
            table({"kWh": [1] * 6}, PARIS_AUTUMN, "%F %R"),
            "--timezone",
            {"timezone": "Europe/Paris"},
            6,
        ),
        (table({"North kWh": KWH, "South kWh": 2 * KWH}), "--column", {"columns": ["south"]}, 12),
        (
            table({"Garage import kWh": KWH, "Total kWh": 2 * KWH}),
            "--column",
            {"columns": ["total"]},
            12,
        ),
        (long("Category", {"GC": KWH, "GG": SUN}), "--column", {"columns": ["GC"]}, 6),
        (table({"Export kWh": KWH}), "--column", {"columns": ["Export kWh"]}, 6),
        (table({"Wh": ["1.500", "900", "600"]}, sep=";"), "--decimal", {"decimal": "comma"}, 3),
    ],
    ids=lambda value: value if str(value).startswith("--") else "",
)
def test_an_unclear_file_names_the_option_that_settles_it(tmp_path, content, option, answer, kwh):
    with pytest.raises(InputError, match=option):
        found_in(tmp_path, content)
    assert found_in(tmp_path, content, **answer).import_kwh == kwh


def test_an_owner_can_overrule_what_was_assumed(tmp_path):
    content = table({"kWh": [1, 2, 3, 4]})
    assert found_in(tmp_path, content, register=True).import_kwh == 3
    assert found_in(tmp_path, content, stamps="end").end == times()[3]
    assert found_in(tmp_path, content, unit="W").import_kwh == 10


@pytest.mark.parametrize(
    "content",
    [
        long("Meter ID", {"101": KWH, "102": 2 * KWH}),
        long("Who", {"Birch": KWH, "Alder": 2 * KWH}),
        table({"Meter 1 (kWh)": KWH, "Meter 2 (kWh)": 2 * KWH}),
        table({"Flat A energy (kWh)": KWH, "Flat B energy (kWh)": 2 * KWH}),
    ],
)
def test_many_meters_are_never_summed(tmp_path, content):
    both = meters_in(saved(tmp_path, content))
    assert [one.import_kwh for one in both] == [6, 12]
    assert found_in(tmp_path, content, meter=both[1].meter).import_kwh == 12


def test_a_replaced_meter_on_one_connection_is_one_meter(tmp_path):
    content = table({"EAN": ["54"] * 6, "Meter": ["old"] * 3 + ["new"] * 3, "kWh": KWH})
    assert found_in(tmp_path, content).import_kwh == 6


def test_sub_meters_are_recognised_assigned_nested_or_ignored(tmp_path):
    shares = {
        "Mains": 1,
        "Lave-vaisselle": 0.1,
        "Hall lights": 0.05,
        "Licht 2": 0.05,
        "Anna": 0.2,
        "Plug": 0.05,
    }
    content = table({f"{name} (kW)": KWH * share for name, share in shares.items()})
    assert found_in(tmp_path, content).column_kwh == pytest.approx(
        {"dishwasher_w": 0.6, "lights_w": 0.6}
    )
    maps = ["anna=Office", "Plug=fridge in office", "Licht 2=ignore"]
    expected = {"dishwasher_w": 0.6, "lights_w": 0.3, "office_w": 0.9, "fridge_w": 0.3}
    assert found_in(tmp_path, content, maps=maps).column_kwh == pytest.approx(expected)
    for wrong in ("Shed=fridge", "Plug=fridge in Shed", "Plug"):
        with pytest.raises(InputError, match=r"Name (one|a column)"):
            found_in(tmp_path, content, maps=[wrong])


def test_a_device_with_many_sensors_counts_once(tmp_path):
    def hourly(*values):
        return {60 * hour: value for hour, value in enumerate(values)}

    sensors = {"grid_import": hourly(50, 51, 52), "fridge_plug_power": hourly(100, 100, 100)}
    sensors |= {
        "fridge_energy": hourly(7, 7.1, 7.2),
        "fridge_energy_this_month": hourly(1, 1.1, 1.2),
    }
    sensors |= {"fridge_current": hourly(0.4, 0.5, 0.4), "washer_remaining_time": hourly(90, 30, 0)}
    assert found_in(tmp_path, states(**sensors)).column_kwh == pytest.approx({"fridge_w": 0.2})


def test_solar_and_battery_are_positive_when_they_supply(tmp_path):
    flows = {"Mains": KWH, "Solar": -SUN, "Battery charge": SUN / 2, "Battery discharge": KWH / 2}
    found = found_in(tmp_path, table({f"{name} (kW)": one for name, one in flows.items()}))
    assert (found.import_kwh, found.column_kwh) == (6, {"solar_w": 8, "battery_w": -1})


def test_thinned_history_keeps_its_hours_and_a_quiet_plug_its_value(tmp_path):
    house = dict.fromkeys([*range(0, 480, 60), *range(540, 600, 60)], 1000)
    house |= {minute: 600 + minute % 2 for minute in range(600, 720)}
    found = found_in(tmp_path, states(house_power=house, fridge_power={0: 0, 660: 120}))
    assert found.import_kwh == pytest.approx(9 + 1.201)
    assert (found.rows, found.interval_s, found.gap_share) == (9 + 120, 60, 1 / 12)
    assert found.column_kwh["fridge_w"] == pytest.approx(0.12, rel=0.02)


@given(st.integers(0, 999))
def test_a_register_with_glitches_gives_its_true_use(tmp_path_factory, seed):
    random = np.random.default_rng(seed)
    register = (random.uniform(300, 90_000) + np.cumsum(random.gamma(1, 0.5, 100))).round(3)
    written = register.copy()
    for row in random.choice(np.arange(3, 95, 7), 5, replace=False):
        written[row : row + random.integers(1, 3)] = random.choice(
            [0, np.nan, 999_999, register[row] / 10]
        )
    found = found_in(tmp_path_factory.mktemp("register"), table({"Import (kWh)": written}))
    assert found.import_kwh == pytest.approx(register[-1] - register[0])


@given(st.integers(0, 999))
def test_layers_of_one_load_count_once_in_any_order(seed):
    random = np.random.default_rng(seed)
    watts, layers = random.uniform(0, 5000, 48), []
    for steps in random.permutation([1, 2, 4, 4, 12]):
        start_s = np.arange(0, 48, steps) * 900.0
        layer = Spans(start_s, start_s + steps * 900, watts.reshape(-1, steps).mean(1))
        layers.append(layer.where((random.random(4) < 0.5 + (steps == 12)).repeat(12 // steps)))
    assert overlaid(layers).joules == pytest.approx(watts.sum() * 900)
