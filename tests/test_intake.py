"""Meter files into a site, and out again."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from meter_files import KWH, found_in, saved, table, times
from support import UTC, files_under, request_at, running, succeeds, until, wattshed

from wattshed.datasites import intake
from wattshed.datasites.erasing import erase
from wattshed.datasites.inbox import STILL_S, Inbox, marked_files
from wattshed.datasites.inbox_reader import take_in
from wattshed.datasites.intake import add_files, inspect_sources, remove_files
from wattshed.datasites.readers.answers import NO_ANSWERS, Answers
from wattshed.datasites.results import Kept, latest_finished
from wattshed.datasites.site import Site
from wattshed.datasites.statement import statement_of
from wattshed.lab.homes import read_homes
from wattshed.protocol.errors import InputError

EXPORTS = Path(__file__).with_name("exports")
NEXT_DAY = times(first="2025-03-15")


@pytest.fixture
def site(tmp_path):
    return Site.create(tmp_path / "site", UTC)


def add(site, *contents, afresh=False, **options):
    paths = [saved(site.folder.parent, one, f"{n}.csv") for n, one in enumerate(contents)]
    return add_files(site, paths, Answers.from_options(**options), afresh=afresh)


def held(site):
    return next(inspect_sources([site.folder], NO_ANSWERS))


def phase(letter):
    return table({f"Active energy kWh ({letter})": KWH})


def test_overlapping_files_count_once_and_a_growing_one_is_kept_once(site):
    for hours in (3, 6, 6, 4):
        add(site, table({"kWh": KWH[:hours]}))
    assert (held(site).import_kwh, len(site.store.imports())) == (6, 2)
    add(
        site,
        table({"kW": np.full(8, 0.375)}, times(8, step="15min")),
        table({"kWh": KWH}, NEXT_DAY),
    )
    assert held(site).import_kwh == 12
    (corrected,) = add(site, table({"kWh": 2 * KWH}, NEXT_DAY))
    assert "had 6.00 kWh, and this has 12.00" in corrected.assumed[-1]
    assert held(site).import_kwh == 18


def test_an_import_that_an_approval_covers_is_kept(federation):
    f = federation()
    f.approved()
    grown = pd.read_csv(f.files[0])
    grown.loc[len(grown)] = [
        (pd.Timestamp(grown.iloc[-1, 0]) + pd.Timedelta("1D")).isoformat(),
        *grown.iloc[-1, 1:],
    ]
    add(f.site, grown.to_csv(index=False))
    approved = f.site.store.as_of(request_at(f.site).approval.scope.imports)
    assert len(f.site.store.imports()) == 1
    assert len(approved.merged().start_s) == len(f.site.store.merged().start_s) - 1


def test_parts_in_separate_files_add_up_and_never_replace_each_other(site):
    add(site, phase("A"))
    with pytest.raises(InputError, match="only phase B, and would replace phase A"):
        add(site, phase("B"))
    add(
        site,
        phase("A"),
        phase("B"),
        table({"Export kWh": KWH / 2}),
        table({"Fridge (W)": KWH * 100}),
    )
    found = held(site)
    assert (found.import_kwh, found.export_kwh, found.column_kwh) == (12, 3, {"fridge_w": 0.6})


def test_fewer_phases_never_replace_more_and_a_known_export_is_kept(site):
    add(site, phase("A"), phase("B"), phase("C"), table({"Export kWh": KWH / 2}))
    with pytest.raises(InputError, match="would replace phase A and phase B and phase C"):
        add(site, phase("A"), phase("B"))
    add(site, table({"Usage (kWh)": 3 * KWH}))
    assert (held(site).import_kwh, held(site).export_kwh) == (18, 3)


def test_a_file_read_again_with_other_options_replaces_its_first_reading(site):
    content = table({"Mains kWh": KWH, "Anna's room kWh": KWH / 2}, spelling="%F %R")
    add(site, content, maps=["Anna=fridge"])
    add(site, content, maps=["anna's room=kettle"], timezone="Asia/Tokyo")
    assert (held(site).import_kwh, held(site).column_kwh) == (6, {"kettle_w": 3})
    assert b"anna" not in b"".join(files_under(site.folder).values()).lower()


def test_the_finer_file_counts_everywhere_until_it_is_removed(site):
    add(site, table({"kW": np.ones(24)}, times(24, step="15min")))
    (coarser,) = add(site, table({"kWh": 2 * KWH}))

    def by_the_hour_kwh():
        return site.store.on_grid(site.store.span_s(3600), 3600, [])["mains_w"].sum() / 1000

    assert "finer" in coarser.assumed[-1]
    assert held(site).import_kwh == by_the_hour_kwh() == 6
    finer = saved(site.folder.parent, table({"kW": np.ones(24)}, times(24, step="15min")))
    succeeds("site", "remove", site.folder, finer)
    assert held(site).import_kwh == by_the_hour_kwh() == 12
    with pytest.raises(InputError, match="No readings"):
        remove_files(site, [finer])


def test_nothing_is_added_unless_all_can_be_read(site):
    with pytest.raises(InputError, match="--unit"):
        add(site, table({"kWh": KWH}), table({"Value": KWH}))
    assert not site.store.imports()


def test_answers_are_remembered_for_their_kind_of_file_alone(site):
    def two_meters(at):
        rows = table({"Meter": ["40711"] * 6, "Value": KWH}, at)
        return rows + table({"Meter": ["40712"] * 6, "Value": 2 * KWH}, at).partition("\n")[2]

    with pytest.raises(InputError, match=r"'40711', '40712'\. Name one with --meter"):
        add(site, two_meters(None), unit="kWh")
    add(site, two_meters(None), unit="kWh", meter="40712")
    add(site, two_meters(NEXT_DAY))
    assert held(site).import_kwh == 24
    with pytest.raises(InputError, match="has not the meter chosen"):
        add(site, table({"Meter": ["40711"] * 6, "Value": KWH}))
    assert b"40712" not in b"".join(files_under(site.folder).values())
    for content, options in ((table({"Wert": KWH}), {}), (two_meters(None), {"afresh": True})):
        with pytest.raises(InputError, match="--unit"):
            add(site, content, **options)


def test_no_name_address_or_account_reaches_the_site_or_the_relay(federation):
    f = federation()
    circuits = table({"Account": ["9876543210"] * 6, "Mains (kW)": KWH, "Jane's room (kW)": KWH})
    succeeds(
        "site",
        "add",
        f.site.folder,
        EXPORTS / "green_button.csv",
        saved(f.root, circuits, "jane.csv"),
    )
    stored = [pq.read_table(part) for part in f.site.store.folder.iterdir()]
    assert len(stored) == 3
    assert all(set(map(str, one.schema.types)) == {"double"} for one in stored)
    everything = b"".join(files_under(f.site.folder, f.root / "relay").values()).lower()
    everything += str([one.schema for one in stored]).lower().encode()
    assert not any(
        word in everything for word in (b"jane ", b"jane_", b"exampletown", b"9876543210")
    )


def test_a_kill_in_mid_write_loses_nothing_and_leaves_nothing(site):
    add(site, table({"kWh": KWH}))
    later = saved(site.folder.parent, table({"kWh": KWH}, NEXT_DAY))
    kill = "import os, wattshed.app.cli as c\n"
    kill += "os.fsync = lambda _: os.kill(os.getpid(), 9)\nc.main()"
    done = subprocess.run([sys.executable, "-c", kill, "site", "add", site.folder, later])
    assert (done.returncode, held(site).import_kwh) == (-signal.SIGKILL, 6)
    assert len(list(site.store.folder.iterdir())) == 2
    add_files(site, [later])
    assert (held(site).import_kwh, len(list(site.store.folder.iterdir()))) == (12, 2)


def test_an_export_reads_back_the_same(site, tmp_path):
    add(site, table({"Import kWh": KWH, "Export kWh": KWH[::-1], "Fridge kWh": KWH / 10}))
    add(site, table({"W": KWH}, times(first="2025-03-15 00:00:00.250", step="7500ms"), "%F %T.%fZ"))
    add(site, (EXPORTS / "register_replaced.csv").read_text())
    succeeds("site", "export", site.folder, "--out", out := tmp_path / "all.csv")
    same = {"first", "end", "import_kwh", "export_kwh", "column_kwh", "gap_share", "plot_w"}
    assert found_in(tmp_path, out.read_bytes()).model_dump(include=same) == held(site).model_dump(
        include=same
    )
    assert "already exists" in wattshed("site", "export", site.folder, "--out", out).stderr


def test_erasing_deletes_readings_and_results_and_keeps_the_receipts(federation):
    f = federation()
    f.approved()
    f.run()
    receipts = statement_of(f.site).receipts
    assert "--yes" in wattshed("site", "erase", f.site.folder).stderr
    assert latest_finished(f.site, "disaggregate")
    erase(f.site)
    assert request_at(f.site).decision == "revoked"
    assert not latest_finished(f.site, "disaggregate")
    assert not [
        one for one in f.site.folder.rglob("*") if one.suffix in (".parquet", ".safetensors")
    ]
    assert statement_of(f.site).receipts == receipts
    with f.site.database.transaction() as db:
        assert not db.execute("SELECT * FROM latest_answers").fetchall()


def test_a_served_site_adds_what_is_put_in_its_inbox(site):
    with running("site", "serve", site.folder):
        until((inbox := site.folder / "inbox").exists)
        saved(inbox, "Not readings.", "letter.txt")
        saved(inbox, table({"kWh": KWH}, NEXT_DAY), "unfinished.csv.part")
        saved(inbox, table({"kWh": KWH}))
        until((site.folder / "inbox.json").exists)
        until(site.store.imports)
    assert held(site).import_kwh == 6
    assert len(list(inbox.iterdir())) == 3


def test_the_inbox_waits_for_a_file_to_settle_and_does_not_undo_an_erase(site):
    inbox = Inbox(site, None)
    for now_s, hours in ((0, 3), (STILL_S, 6)):
        saved(inbox.folder, table({"kWh": KWH[:hours]}))
        inbox.tend(now_s)
    assert inbox._reader is None
    until(lambda: inbox.tend(2 * STILL_S))
    assert held(site).import_kwh == 6
    erase(site)
    for now_s in (10, 20):
        inbox.tend(now_s)
    assert inbox._reader is None


def test_parts_that_reach_the_inbox_apart_add_up_and_bring_back_nothing_erased(site, tmp_path):
    (inbox := tmp_path / "inbox").mkdir()

    def arrives(name, content):
        seen = set(marked_files(inbox))
        saved(inbox, content, name)
        take_in(site, inbox, set(marked_files(inbox)) - seen)

    arrives("plug", table({"Fridge kWh": KWH / 10}))
    for letter in "ABC":
        arrives(letter, phase(letter))
    assert (held(site).import_kwh, held(site).column_kwh) == (18, {"fridge_w": 0.6})
    erase(site)
    arrives("another plug", table({"Kettle kWh": KWH / 10}))
    assert not site.store.imports()


def test_work_that_an_erase_overtakes_leaves_nothing(federation, monkeypatch):
    f = federation().approved()

    def after_an_erase(work):
        def later(*arguments, **options):
            if not isinstance(arguments[0], Kept) or f.site.folder in arguments[0].folder.parents:
                erase(f.site)
            return work(*arguments, **options)

        return later

    monkeypatch.setattr(Kept, "save_estimates", after_an_erase(Kept.save_estimates))
    monkeypatch.setattr(intake, "read_imports", after_an_erase(intake.read_imports))
    f.run()
    with pytest.raises(InputError, match="erased meanwhile"):
        add(f.site, table({"kWh": KWH}))
    assert not f.site.store.imports()
    assert not files_under(f.site.folder / "studies")


def test_a_simulation_gives_each_meter_of_a_file_its_own_home(tmp_path):
    saved(tmp_path, table({"Meter 71 (kW)": KWH, "Meter 72 (kW)": 2 * KWH}), "street.csv")
    saved(tmp_path, table({"kW": KWH}), "house.csv")
    homes = {name: one.columns["mains_w"].sum() for name, (one,) in read_homes(tmp_path, UTC)}
    assert homes == {"house": 6000, "street_1": 6000, "street_2": 12_000}


def test_inspect_shows_an_owner_what_to_check_against_the_bill(tmp_path):
    said = succeeds("inspect", EXPORTS / "register_replaced.csv", "--timezone", "Europe/Paris")
    for fact in (
        "02:00:00 to 2026-05-01 08:00:00",
        "3600 s",
        "2026-05 2.5",
        "█",
        "x is a gap",
        "running register",
        "replaced",
    ):
        assert fact in said
    options = ["--unit", "wh", "--column", "a", "--map", "b=fridge", "--stamps", "end", "--json"]
    found = json.loads(succeeds("inspect", saved(tmp_path, table({"a": KWH, "b": KWH})), *options))
    assert (found["import_kwh"], found["column_kwh"]) == (0.006, {"fridge_w": 0.006})
    assert found["end"] == "2025-03-14T05:00:00Z"
