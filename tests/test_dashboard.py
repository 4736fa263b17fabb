"""The dashboard, in a real browser."""

import http.client
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright
from support import UTC, until, wattshed, write_hourly, write_plan

from wattshed.datasites.lacking import lacking_at
from wattshed.datasites.site import Site

# Runs the command, but stops and reports any attempt to reach beyond this machine.
WATCHED = """
import sys
def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        target = arguments[1] if event == "socket.connect" else arguments
        if target[0] not in ("127.0.0.1", "localhost"):
            print("OUTSIDE", target[0], flush=True)
            raise OSError("blocked by the test")
sys.addaudithook(watch)
from wattshed.app.cli import main
main()
"""
QUIET_BROWSER = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@contextmanager
def dashboard(folder):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-P", "-c", WATCHED, "dashboard", folder, "--port", str(port)]
    server = subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env={"HOME": folder}
    )
    try:
        process = psutil.Process(server.pid)
        listening = until(
            lambda: [c.laddr for c in process.net_connections() if c.status == "LISTEN"]
        )
        assert listening == [("127.0.0.1", port)]
        yield port
    finally:
        server.kill()
        said = server.communicate()[0]
    assert "OUTSIDE" not in said
    assert "Traceback" not in said


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=QUIET_BROWSER
        )


@contextmanager
def page_of(browser, folder):
    hosts = set()

    def only_loopback(route):
        hosts.add(host := urlsplit(route.request.url).hostname)
        return route.continue_() if host == "127.0.0.1" else route.abort()

    expect.set_options(timeout=60_000)
    with dashboard(folder) as port, browser.new_page() as page:
        page.route("**/*", only_loopback)
        page.goto(f"http://127.0.0.1:{port}")
        yield page
    assert hosts == {"127.0.0.1"}


def test_a_simulation_shows_each_homes_appliances_the_scores_and_the_loss(browser, simulated):
    with page_of(browser, simulated / "out") as page:
        parts = ["fridge", "dishwasher", "washer", "microwave", "lights", "other", "mains"]
        expect(page.locator(".st-key-split .legendtext")).to_have_text(parts)
        expect(page.locator(".st-key-loss .point")).to_have_count(2)
        expect(page.get_by_text("Always off MAE W")).to_have_count(2)
        expect(
            page.get_by_text("![title](http://example.invalid/x) <b>as text</b>")
        ).to_be_visible()

        expect(page.get_by_text("Local only MAE W")).to_be_visible()
        expect(page.get_by_text("Always on: ")).to_be_visible()
        site = Site(simulated / "out/sites/home_1")
        for lacking in ({"washer"}, set()):
            page.locator(".st-key-lacking-home_1").get_by_text("washer", exact=True).click()
            until(lambda lacking=lacking: lacking_at(site) == lacking)
            expect(page.get_by_test_id("stApp")).to_have_attribute(
                "data-test-script-state", "notRunning"
            )

        page.get_by_role("combobox").click()
        page.get_by_role("option", name="home_3").click()
        expect(page.get_by_text("no sub-meter readings")).to_be_visible()
        expect(page.locator(".st-key-split .legendtext")).to_have_text(parts)


@pytest.mark.parametrize(
    ("folder", "shown", "absent"),
    [("sites/home_1", "disaggregate-loss", "loss"), ("study", "loss", "split")],
)
def test_a_site_or_a_study_shows_its_own_side_alone(browser, simulated, folder, shown, absent):
    with page_of(browser, simulated / "out" / folder) as page:
        expect(page.locator(f".st-key-{shown} .point")).to_have_count(2)
        expect(page.locator(f".st-key-{absent}")).to_have_count(0)


def test_a_forecast_study_shows_the_band_the_scores_and_the_clusters(browser, tmp_path):
    for number, peak_hour in enumerate([2, 2, 12, 12]):
        write_hourly(tmp_path / "data" / f"home_{number}.csv", peak_hour)
    clustering = {"method": "clustered", "min_sites": 2}
    write_plan(tmp_path / "plan.toml", task="forecast", clustering=clustering)
    assert wattshed("simulate", "plan.toml", "data", "--out", "out", cwd=tmp_path).returncode == 0
    with page_of(browser, tmp_path / "out") as page:
        legend = page.locator(".st-key-forecast .legendtext")
        expect(legend).to_have_text(["mains", "10% to 90%", "forecast"])
        expect(page.locator(".st-key-clusters .legendtext")).to_have_count(2)
        expect(page.get_by_text("Same hour last week")).to_have_count(2)


def test_a_new_site_says_what_will_show(browser, tmp_path):
    with page_of(browser, Site.create(tmp_path / "site", UTC).folder) as page:
        expect(page.get_by_text("once a study that it approved has finished")).to_be_visible()


def test_another_web_site_cannot_connect_or_cause_an_outside_request(tmp_path):
    def handshake(host, origin):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
        upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
        who = {"Host": host, "Origin": f"http://{origin}", "Sec-WebSocket-Key": "A" * 22 + "=="}
        connection.request("GET", "/_stcore/stream", headers=upgrade | who)
        return connection.getresponse().status

    with dashboard(Site.create(tmp_path / "site", UTC).folder) as port:
        here = f"127.0.0.1:{port}"
        assert handshake(here, here) == 101
        assert handshake(here, "other.invalid") == 403
        assert handshake("other.invalid", "other.invalid") == 403
