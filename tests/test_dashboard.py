"""Each role's journey through the dashboard, in a real browser."""

import http.client
import io
import json
import re
from http.cookies import SimpleCookie
from urllib.parse import urlsplit

import pandas as pd
import pytest
from browsing import MARKUP, chromium, dashboard, tab_at
from playwright.sync_api import expect
from support import QUICK_AUDIT, ROOT, UTC, succeeds, until, write_hourly, write_plan

from wattshed.app.running import is_under_way
from wattshed.datasites.consent import live_rules
from wattshed.datasites.lacking import lacking_at
from wattshed.datasites.site import Site
from wattshed.lab.demo import NEXT_STUDY, leave_a_request_waiting
from wattshed.lab.layout import Simulation
from wattshed.lab.mock import write_mock_homes
from wattshed.lab.plans import as_toml, revised
from wattshed.orchestrator.study import Study
from wattshed.protocol.plan import read_plan

FORMULA = "=HYPERLINK(1)"


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


def first_run(owner, site, invitation, meter_file):
    owner.sees("Welcome")
    owner.fill("Paste an invitation", invitation[:-9])
    owner.press("Join")
    owner.sees("not a whole invitation")
    owner.fill("Paste an invitation", invitation)
    owner.press("Join")
    owner.sees("You have joined")

    table = pd.read_csv(meter_file)
    table[["timestamp", "mains_w"]].to_csv(
        unclear := meter_file.with_name("u.csv"), index=False, header=["time", "value"]
    )
    owner.upload(unclear)
    owner.sees(re.compile(r"^u\.csv.*--unit"))
    owner.page.get_by_test_id("stFileChipDeleteBtn").locator("button").click()
    owner.settle()
    owner.upload(meter_file)
    owner.sees(f"{table['mains_w'].clip(lower=0).sum() / 60_000:,.2f} kWh imported")
    assert not site.store.imports()
    owner.press("Keep these readings")


def my_energy(owner, site, meter_file):
    legend = owner.chart("split").locator(".legendtext")
    expect(legend.first).to_have_text("fridge")
    owner.sees("Always on")
    box = owner.chart("split").locator(".nsewdrag").bounding_box()
    owner.page.mouse.move(box["x"] + 200, box["y"] + 100)
    owner.page.mouse.down()
    owner.page.mouse.move(box["x"] + 300, box["y"] + 100, steps=3)
    owner.page.mouse.up()
    owner.press("Zoom out")
    owner.pick("Appliance", "fridge")
    owner.sees_legend("split", "10% to 90%", "estimate", "sub-meter")
    owner.press("car")
    until(lambda: lacking_at(site) == {"car"})

    owner.go("Tariff")
    for label, text in {
        "Currency": "GBP",
        "Usual price per kWh": "0.25",
        "Standing charge a day": "0.5",
    }.items():
        owner.fill(label, text)
    owner.press("Save the tariff")
    owner.go("My energy")
    bill = pd.read_csv(meter_file)["mains_w"].clip(lower=0).sum() / 60_000 * 0.25 + 3 * 0.5
    owner.sees(f"{bill:.2f} GBP")
    owner.press("Use and cost")
    owner.sees_row("standing charge", "1.50 GBP")
    daily = pd.read_csv(io.BytesIO(owner.download("Each day")))
    assert daily.filter(regex="cost|charge|credit").sum().sum() == pytest.approx(bill, abs=0.01)
    owner.press("Tomorrow")
    owner.sees_legend("forecast", "mains", "10% to 90%", "forecast")
    owner.press("Did joining help?")
    owner.sees("once a study that you approved has finished")


def planning(analyst, study):
    analyst.fill("Title", "")
    analyst.press("Save the plan")
    analyst.sees("about.title is empty")
    analyst.fill("Title", MARKUP)
    analyst.fill("Rounds", "3")
    analyst.press("Save the plan")
    plan = until(lambda: (one := read_plan(study.plan_path)).about.title == MARKUP and one)
    assert (plan.training.rounds, plan.model.width) == (3, 4)
    analyst.press("Try it on mock data")
    analyst.sees("Trying the plan")


def test_an_analyst_an_owner_and_an_auditor_see_a_study_through(browser, tmp_path):
    (meter_file,) = write_mock_homes(tmp_path / "files", homes=1, days=3)
    plan = write_plan(tmp_path / "plan.toml", outputs=["scores", "group_energy", "traces"])
    study = Study.create(
        tmp_path / "coop" / "study", plan.read_text(), analyst_name=FORMULA + MARKUP[:80]
    )
    site = Site.create(tmp_path / "home", UTC)
    with (
        dashboard(study.folder) as analysts_link,
        dashboard(site.folder) as owners_link,
        tab_at(browser, owners_link) as owner,
    ):
        with tab_at(browser, analysts_link) as analyst:
            expect(analyst.page.get_by_test_id("stSidebarNav")).not_to_contain_text("Owner")
            planning(analyst, study)
            analyst.go("Sites")
            analyst.fill("Label", "north <b>")
            analyst.press("Invite")
            analyst.sees_row("north <b>", "invited")
            first_run(owner, site, analyst.main.locator("code").first.inner_text(), meter_file)
            my_energy(owner, site, meter_file)
            analyst.go("Plan")
            analyst.sees("The plan runs. The study ran 3 rounds")
            analyst.go("Sites")
            analyst.press("Submit")

            owner.go("Requests")
            for text in (MARKUP, "Standard code", "Nothing limits what this study could reveal"):
                owner.sees(text)
            owner.fill("If you reject it, a reason for the analyst", FORMULA + MARKUP)
            owner.press("Reject")
            analyst.sees_row("refused", FORMULA + MARKUP)
            assert f",'{FORMULA}" in analyst.download("Sites (CSV)").decode()

            analyst.go("Progress")
            analyst.press("Start")
            analyst.sees("Waiting to go on")
            analyst.press("Stop")
            analyst.press("Start")
            analyst.sees("It goes on if you close this tab")

        owner.press("Request 1: rejected")
        expect(owner.main.get_by_role("button", name="Approve")).to_be_disabled()
        owner.page.wait_for_timeout(700)  # it slides open
        owner.press("I accept that nothing limits what this study could reveal")
        owner.press("Also share traces")
        owner.press("Approve")
        owner.sees("Online")
        until(lambda: not is_under_way(study))

        owner.press("Request 1: finished")
        owner.press("Revoke")
        owner.sees("Request 1: revoked")
        owner.press("Add a standing rule")
        until(lambda: live_rules(site))
        owner.press("End this rule")
        until(lambda: not live_rules(site))
        owner.press("Go offline")
        owner.sees("Offline")
        owner.go("My energy")
        owner.press("Did joining help?")
        owner.sees("Local only MAE W")
        owner.go("Privacy")
        owner.sees_legend("calendar", "used without differential privacy")
        owner.fill("Cap (ε)", "2")
        owner.press("Set the cap")
        owner.sees("Your cap is ε = 2")
        assert f",'{FORMULA}" in owner.download("All receipts").decode()
        signed = owner.download("Signed, for an auditor")

        with tab_at(browser, analysts_link) as analyst:
            analyst.sees_legend("errors", "Always off", "Shared", "Fine-tuned", "Kept")
            assert analyst.download("Model") == study.model_path.read_bytes()
            assert b"&lt;img" in analyst.download("Report (HTML)")
            analyst.press("The group's energy")
            expect(analyst.chart("group-energy").locator(".ytick").last).to_be_visible()
            analyst.press("Traces")
            expect(analyst.chart("traces").locator(".legendtext").last).to_have_text("mains")
            analyst.go("Progress")
            expect(analyst.chart("loss").locator(".point")).to_have_count(3)
            analyst.go("Plan")
            analyst.fill("Name of the new study", "second")
            analyst.press("Make the study")
            analyst.sees("Study: second")
            analyst.go("Compare")
            analyst.sees_row("State", "finished", "a draft")

            auditor = analyst
            auditor.go("Receipts")
            (tmp_path / "receipts.json").write_bytes(signed)
            auditor.upload(tmp_path / "receipts.json")
            auditor.sees("Verified")
            auditor.sees_row("home", "traces")
            assert b"Remaining risks" in auditor.download("Annex")
            forged = json.loads(signed)
            del forged["receipts"][4]
            (tmp_path / "forged.json").write_text(json.dumps(forged))
            auditor.upload(tmp_path / "forged.json")
            auditor.sees("The chain breaks before receipt 6")


def test_a_newcomer_approves_the_waiting_request_and_then_audits_it(browser, tmp_path):
    for number, peak_hour in enumerate([2, 2, 12, 12]):
        write_hourly(tmp_path / "data" / f"home_{number}.csv", peak_hour)
    clustering = {"method": "clustered", "min_sites": 2}
    plan = write_plan(tmp_path / "plan.toml", task="forecast", clustering=clustering)
    succeeds("simulate", plan, tmp_path / "data", "--out", out := tmp_path / "out")
    leave_a_request_waiting(Simulation(out))
    with dashboard(out) as link, tab_at(browser, link) as tab:
        tab.go("Results")
        tab.sees("Same hour last week")
        tab.press("Clusters")
        tab.sees_legend("clusters", "cluster 0", "cluster 1")
        for key, mark in {"membership": "image", "davies_bouldin": ".point"}.items():
            expect(tab.chart(key).locator(mark).first).to_be_visible()
        tab.go("Progress")
        tab.sees_legend("loss", "cluster 0", "cluster 1")

        tab.go("My energy")
        tab.pick("Home", "home_2")
        tab.press("Use and cost")
        tab.press("Enter your tariff to see costs")
        for _ in range(2):
            expect(tab.main.locator("h1")).to_have_text("Tariff")
            expect(tab.main.get_by_text(re.compile(r"home_\d, in"))).to_contain_text("home_2")
            tab.page.reload()
        tab.pick("Home", "home_0")

        tab.go("My energy")
        tab.press("A request is waiting for your decision")
        tab.sees("at most 64 times in 100")
        tab.press("Approve")
        tab.sees("Study: with-privacy")
        tab.go("Progress")
        tab.sees("Finished.")
        tab.go("Privacy")
        tab.sees("ε = 3.00")
        tab.go("Receipts")
        tab.sees("Verified")
        tab.sees_row("home_0", "3.000")

        path = Study(out / NEXT_STUDY).plan_path
        path.write_text(as_toml(revised(read_plan(path), **QUICK_AUDIT)))
        tab.go("Budgets and attacks")
        tab.sees("has not been audited")
        tab.press("1")
        tab.press("Run the audit")
        tab.go("Progress")
        tab.sees("Study: with-privacy")
        tab.go("Budgets and attacks")
        tab.sees("No attack refutes")
        tab.sees_legend("panel-0", "Shared model", "Before the study", "Baseline")
        tab.sees_legend("panel-1", "Measured lower bound", "Claimed")
        tab.sees("With no noise, the attack succeeds")
        tab.sees_legend("rebuilt-0", "True", "Rebuilt")


def test_an_analyst_uploads_their_own_code(browser, tmp_path):
    plan, code = (ROOT / "examples" / name for name in ("custom.toml", "custom_forecaster.py"))
    study = Study.create(tmp_path / "study", plan.read_text(), analyst_name="Us")
    with dashboard(study.folder) as link, tab_at(browser, link) as analyst:
        analyst.sees("which is missing")
        analyst.upload(code)
        expect(analyst.page.get_by_test_id("stFileChipDeleteBtn")).to_be_visible()
        expect(analyst.page.get_by_role("button", name="Save the code")).to_be_enabled()
        analyst.press("Save the code")
        analyst.sees("build_network")
    assert (study.folder / code.name).read_bytes() == code.read_bytes()


def test_nothing_is_served_without_the_secret_or_to_another_sites_page(tmp_path):
    def answer(path, **headers):
        connection = http.client.HTTPConnection(here, timeout=30)
        connection.request("GET", path, headers=headers)
        return connection.getresponse()

    def handshake(origin, **headers):
        upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
        who = {"Origin": f"http://{origin}", "Sec-WebSocket-Key": "A" * 22 + "=="}
        return answer("/_stcore/stream", **upgrade | who | headers).status

    with dashboard(Site.create(tmp_path / "site", UTC).folder) as link:
        here, query = urlsplit(link).netloc, urlsplit(link).query
        closed = ["/", "/requests", "/?token=", f"/?{query[:-1]}", "/?token=%C3%A9", "/media/a.csv"]
        closed += ["/_stcore/host-config", "/_stcore/metrics", "/_stcore/health/../stream"]
        assert {answer(path).status for path in closed} == {403}
        assert handshake(here) == 403
        assert answer("/_stcore/health").read() == b"ok"

        entry = answer(f"//example.invalid/?{query}")
        assert entry.headers["Location"] == "/example.invalid/"
        (given,) = SimpleCookie(entry.headers["Set-Cookie"]).values()
        cookie = f"{given.key}={given.value}"
        assert given["httponly"]
        assert (
            "frame-ancestors 'none'"
            in answer("/", Cookie=cookie).headers["Content-Security-Policy"]
        )
        assert handshake(here, Cookie=cookie) == 101
        assert handshake(here, Cookie=cookie + "0") == 403
        for other in ("other.invalid", "127.0.0.1:1"):
            assert handshake(other, Cookie=cookie) == 403
