"""Timing the dashboard from inside the page: from a click to the last change that it causes."""

import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from playwright.sync_api import Locator, Page, sync_playwright

from parts.running import WATTSHED

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
STILL_MS = 500
WATCH = """
window.times = {clicked: 0, changed: 0, chart: 0};
addEventListener("click", () => { times.clicked = performance.now() }, true);
new MutationObserver(changes => {
  if (changes.some(one => one.target.closest?.("[data-testid=stMain]")))
    times.changed = performance.now();
  if (!times.chart && document.querySelector(".main-svg .xtick")) times.chart = performance.now();
}).observe(document, {childList: true, subtree: true});
"""
IS_STILL = f"""() => document.querySelector("[data-test-script-state=notRunning] h1")
  && performance.now() - Math.max(times.changed, times.clicked) > {STILL_MS}"""


class Opening(NamedTuple):
    chart_s: float
    whole_s: float


@dataclass(frozen=True)
class Timer:
    page: Page
    link: str
    start_s: float

    def _settled_s(self) -> float:
        self.page.wait_for_function(IS_STILL, polling=100)
        assert not self.page.locator(".ws-failure").count(), self.page.inner_text("body")
        return float(self.page.evaluate("Math.max(times.changed - times.clicked, 0)") / 1000)

    def opened(self) -> Opening:
        self.page.goto(self.link)
        self.page.wait_for_function("times.chart", polling=100)
        whole_s = self._settled_s()
        return Opening(self.page.evaluate("times.chart") / 1000, whole_s)

    def _clicked_s(self, within: Locator, text: str) -> float:
        within.get_by_text(text, exact=True).first.click()
        return self._settled_s()

    def went(self, title: str) -> float:
        return self._clicked_s(self.page.get_by_test_id("stSidebarNav"), title)

    def pressed(self, text: str) -> float:
        return self._clicked_s(self.page.get_by_test_id("stMain").locator("button"), text)


@contextmanager
def timer_for(folder: Path) -> Iterator[Timer]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page(viewport={"width": 1280, "height": 1000})
        page.add_init_script(WATCH)
        started = time.monotonic()
        with subprocess.Popen(
            [WATTSHED, "dashboard", folder], stdout=subprocess.PIPE, text=True
        ) as server:
            try:
                assert server.stdout is not None
                link = server.stdout.readline().split()[1]
                yield Timer(page, link, time.monotonic() - started)
            finally:
                server.terminate()
