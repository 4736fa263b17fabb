"""The dashboard in a real browser, with both watched for any request beyond this machine."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psutil
from playwright.sync_api import expect, sync_playwright
from support import HUNG_S

# Runs the command, but stops and reports any attempt to reach beyond this machine.
WATCHED = """
import sys
def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        target = arguments[1] if event == "socket.connect" else arguments
        if target[0] not in ("127.0.0.1", "localhost"):
            print("OUTSIDE", target[0], file=sys.stderr, flush=True)
            raise OSError("blocked by the test")
sys.addaudithook(watch)
from wattshed.app.cli import main
main()
"""
QUIET_BROWSER = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
MARKUP = (
    "![x](http://example.invalid/x) [y](http://example.invalid) <img src=//example.invalid> :red[z]"
)
WAIT_MS = 1000 * HUNG_S


@contextmanager
def dashboard(folder):
    """Gives the link that it prints."""
    command = [sys.executable, "-P", "-c", WATCHED, "dashboard", folder]
    quiet = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
    with tempfile.TemporaryFile("w+") as errors:
        server = psutil.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True, env=quiet)
        try:
            link = server.stdout.readline().split()[1]
            listening = [one.laddr for one in server.net_connections() if one.status == "LISTEN"]
            assert listening == [("127.0.0.1", urlsplit(link).port)]
            yield link
        finally:
            for process in (*server.children(recursive=True), server):
                process.kill()
            server.communicate()
            errors.seek(0)
            print(said := errors.read())
    assert "OUTSIDE" not in said
    assert "Traceback" not in said


@contextmanager
def chromium():
    expect.set_options(timeout=WAIT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=QUIET_BROWSER
        )


class Tab:
    def __init__(self, page):
        self.page, self.main = page, page.get_by_test_id("stMain")

    def settle(self):
        self.page.wait_for_timeout(100)
        self.page.wait_for_selector("[data-test-script-state=notRunning]")
        # Others' text would have made these, had it been read as Markdown or HTML.
        assert not self.main.locator("a[href*=invalid], img").count()
        assert not self.page.get_by_test_id("stException").count()

    def go(self, title):
        self.page.get_by_test_id("stSidebarNav").get_by_text(title, exact=True).click()
        expect(self.main.locator("h1")).to_have_text(title)
        self.settle()

    def press(self, text):
        self.page.locator("button:visible, label:visible, summary").get_by_text(
            text, exact=True
        ).first.click()
        self.settle()

    def fill(self, label, text):
        field = self.page.get_by_label(label, exact=True).and_(self.page.locator("input, textarea"))
        field.fill(text)
        field.blur()

    def pick(self, label, option):
        self.page.get_by_role("combobox", name=label).click()
        self.page.get_by_role("option", name=option, exact=True).click()
        self.settle()

    def upload(self, *paths):
        self.main.locator("input[type=file]").set_input_files(paths)

    def download(self, label):
        self.settle()
        with self.page.expect_download() as found:
            self.main.get_by_role("button", name=label).click()
        return Path(found.value.path()).read_bytes()

    def sees(self, text):
        expect(self.page.get_by_text(text).filter(visible=True).first).to_be_visible()

    def sees_row(self, *cells):
        rows = self.main.locator("tr")
        for cell in cells:
            rows = rows.filter(has=self.page.get_by_text(cell, exact=True))
        expect(rows.first).to_be_visible()

    def chart(self, key):
        return self.main.locator(f".st-key-{key}")

    def sees_legend(self, key, *names):
        expect(self.chart(key).locator(".legendtext")).to_have_text(list(names))


@contextmanager
def tab_at(browser, link):
    hosts = set()

    def only_loopback(route):
        hosts.add(host := urlsplit(route.request.url).hostname)
        return route.continue_() if host == "127.0.0.1" else route.abort()

    # Without the page's own policy, which would hide a request that it should never have tried.
    options = {"viewport": {"width": 1280, "height": 1400}, "bypass_csp": True}
    with browser.new_context(**options) as context:
        context.set_default_timeout(WAIT_MS)
        context.route(lambda url: "/static/" not in url or "//127.0.0.1:" not in url, only_loopback)
        page = context.new_page()
        page.goto(link)
        expect(page.locator("h1")).to_be_visible()
        try:
            yield Tab(page)
        except Exception:
            print(page.inner_text("body"))
            raise
    assert hosts == {"127.0.0.1"}
