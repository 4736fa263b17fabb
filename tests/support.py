"""Small real federations, and other things that many tests need."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
import zlib
from contextlib import contextmanager, suppress
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from wattshed.datasites import consent
from wattshed.datasites.jobs import sync_jobs
from wattshed.datasites.mock import mock_home
from wattshed.datasites.readers import read_meter_file
from wattshed.datasites.readings import Readings
from wattshed.datasites.requests import all_requests
from wattshed.datasites.runner import Runner
from wattshed.datasites.site import Site
from wattshed.lab.mock import write_mock_homes
from wattshed.models.disaggregation.disaggregator import Disaggregator
from wattshed.models.disaggregation.examples import Series
from wattshed.models.model_file import WEEKS, ModelFile
from wattshed.models.schedule import Schedule
from wattshed.models.simulator.households import simulate_home
from wattshed.models.tasks import starting_weights
from wattshed.orchestrator.requests import site_statuses, submit
from wattshed.orchestrator.running import run_study
from wattshed.orchestrator.study import Study
from wattshed.protocol.masking import Masker
from wattshed.protocol.messages import QUERIES, Header, pack, replies_box, unpack
from wattshed.protocol.plan import plan_from
from wattshed.protocol.sections import DisaggregationData
from wattshed.protocol.syft.client import open_client
from wattshed.protocol.tensors import flattened

ROOT = Path(__file__).parents[1]
WATTSHED = str(Path(sys.executable).with_name("wattshed"))
UTC = ZoneInfo("UTC")
HOURLY_DAYS = 21
HUNG_S = 600  # waits only end a hang: a busy machine can take five times as long as a quiet one
ABOUT = dict.fromkeys(
    ["title", "responsible", "contact", "purpose", "lawful_basis", "recipients"], "A test"
) | {"retention_days": 1}
TINY = {
    "task": "disaggregate",
    "privacy": "none",
    "about": ABOUT,
    "model": {"width": 4, "window_steps": 64},
    "training": {
        "rounds": 2,
        "local_steps": 2,
        "batch_size": 4,
        "simulated_share": 0,
        "fine_tune_steps": 2,
    },
    "federation": {"quorum": 1, "deadline_s": 60, "secure_sum": False},
}


TINY_FORECAST = TINY | {
    "task": "forecast",
    "model": {"view_weeks": 2},
    "training": {"rounds": 2, "local_steps": 2, "batch_size": 4, "fine_tune_steps": 2},
}


PRIVATE = {
    "privacy": {"epsilon": 3},
    "data": {"first_day": "2025-03-03", "first_test_day": "2025-03-13", "last_day": "2025-03-16"},
}
QUICK_AUDIT = {"dp_sgd": {"examples_a_day": 1}}  # thousands of canary days are its cost
_ALL_LAYERS = {"task": "forecast", "dp_sgd": {"layers": "all"}}
NETWORKS = {
    "forecast lstm": _ALL_LAYERS,
    "forecast last layer": {"task": "forecast", "data": {"country": "US"}},
    "forecast stl-lstm": _ALL_LAYERS
    | {"model": {"network": "stl-lstm"}, "dp_sgd": {"context_days": 5}},
    "forecast deepar": _ALL_LAYERS | {"model": {"network": "deepar"}},
    "disaggregate deepar": {"data": {"interval_s": 600}},
    "disaggregate gru": {"data": {"interval_s": 600}, "model": {"cell": "gru"}},
    "disaggregate lstm": {"data": {"interval_s": 3600}, "model": {"network": "lstm"}},
    "disaggregate heads": {"data": {"interval_s": 1800}, "model": {"width": 48}},
}


def settings_with(**changes):
    usual = TINY_FORECAST if changes.get("task") == "forecast" else TINY
    return usual | {
        key: usual[key] | value if isinstance(usual.get(key), dict) else value
        for key, value in changes.items()
    }


def forecast_plan(**changes):
    return tiny_plan(task="forecast", **changes)


def tiny_plan(**changes):
    return plan_from(settings_with(**changes))


def private_plan(data=(), **changes):
    return tiny_plan(**PRIVATE | {"data": PRIVATE["data"] | dict(data)} | changes)


def private_readings(plan, seed=0):
    """Of the plan's days and one more either side, with every column."""
    interval_s, first = plan.data.interval_s, pd.Timestamp(plan.data.first_day, tz="UTC")
    steps = ((plan.data.last_day - plan.data.first_day).days + 3) * 86_400 // interval_s
    home = mock_home(
        interval_s=interval_s, steps=steps, seed=[seed], owning=DisaggregationData().appliances
    )
    start_s = first.timestamp() - 86_400 + interval_s * np.arange(steps)
    home = home.assign(mains_w=home["load_w"], solar_w=0).drop(columns="load_w")
    return Readings(
        start_s, np.full(steps, float(interval_s)), {n: home[n].to_numpy(float) for n in home}
    )


def maskers(count):
    each = [Masker(bytes([n + 1]) * 32) for n in range(count)]
    return each, np.array([one.public_key for one in each])


def default_plan(**changes):
    return plan_from({"task": "disaggregate", "privacy": "none", "about": ABOUT} | changes)


def shaken_weights(plan, seed=0):
    """As if every head had been trained."""
    rng = np.random.default_rng(seed)
    return {
        name: one + np.float32(rng.normal(0, 0.1, one.shape)) * ("calibration" not in name)
        for name, one in starting_weights(plan).items()
    }


def write_plan(path, **changes):
    def lines(table):
        return [f"{k} = {json.dumps(v)}" for k, v in table.items() if not isinstance(v, dict)]

    settings = settings_with(**changes)
    text = lines(settings)
    for name, section in settings.items():
        text += [f"[{name}]", *lines(section)] if isinstance(section, dict) else []
    path.write_text("\n".join(text) + "\n")
    return path


def mock_series(plan, *, seed, days=3, without=()):
    rng, interval_s = np.random.default_rng(seed), plan.data.interval_s
    steps = days * 86_400 // interval_s
    home = simulate_home(rng, steps=steps, interval_s=interval_s, owning=plan.data.appliances)
    home |= {name: np.full(steps, np.nan) for name in without}
    dates = np.datetime64("2025-01-01") + (np.arange(steps) * interval_s // 86_400).astype("m8[D]")
    return Series(home["load"], np.stack([home[name] for name in plan.data.appliances], 1), dates)


def write_hourly(path, peak_hour, first_day="2025-03-03"):
    """A noisy home that uses most at this hour, which may be one for each day."""
    times = pd.date_range(first_day, periods=HOURLY_DAYS * 24, freq="h", tz="UTC")
    peaks = np.broadcast_to(peak_hour, HOURLY_DAYS).repeat(24)
    shape = np.exp(4 * np.cos(2 * np.pi * (times.hour - peaks) / 24))
    noise = np.random.default_rng(zlib.crc32(path.name.encode())).lognormal(0, 0.03, len(times))
    path.parent.mkdir(exist_ok=True)
    table = pd.DataFrame({"timestamp": times, "mains_w": ((300 + 40 * shape) * noise).round()})
    table.to_csv(path, index=False)
    return path


def wattshed(*arguments, cwd=None):
    command = [WATTSHED, *map(str, arguments)]
    return subprocess.run(
        command, cwd=cwd, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=HUNG_S
    )


def succeeds(*arguments):
    done = wattshed(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_as_documented(page, tmp_path):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    path = f"{Path(WATTSHED).parent}{os.pathsep}{os.environ['PATH']}"
    with (tmp_path / "output").open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-euc", "\n".join(blocks)],
            cwd=tmp_path,
            env=os.environ | {"PATH": path},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            process_group=0,
        )
        try:
            status = shell.wait(HUNG_S)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGTERM)

    said = (tmp_path / "output").read_text()
    assert status == 0, said
    assert "Traceback" not in said
    return said


@contextmanager
def running(*arguments, **options):
    process = subprocess.Popen([WATTSHED, *map(str, arguments)], **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def until(condition):
    end = time.monotonic() + HUNG_S
    while not (result := condition()):
        assert time.monotonic() < end, "gave up waiting"
        time.sleep(0.02)
    return result


def files_under(*folders):
    return {
        path: path.read_bytes()
        for folder in folders
        for path in folder.rglob("*")
        if path.is_file()
    }


def disaggregator_in(path):
    (model,) = ModelFile.load(path, "disaggregate").models
    return Disaggregator.from_stored(model)


def first_lesson(recipe):
    return Schedule(recipe.plan, recipe.example_dates, np.ones(1, bool)).lesson(1)


def request_at(site):
    return all_requests(site)[-1]


class Federation:
    def __init__(self, root, *, homes=2, mains_only=0, edit=None, files=None, relay=None, **plan):
        self.root = root
        plan_path = write_plan(root.parent / f"{root.name}.toml", **plan)
        self.study = Study.create(
            root / "study", plan_path.read_text(), analyst_name="The co-operative", relay=relay
        )
        self.analyst = self.study.analyst
        self.files = files or write_mock_homes(
            root / "data", homes=homes, days=3, mains_only=mains_only
        )
        if edit:
            edit(self.files[0])
        self.sites = [self.enrol(path) for path in self.files]
        self.site = self.sites[0]

    def enrol(self, path, name=None):
        site = Site.create(self.root / "sites" / (name or path.stem), UTC)
        site.store.add(read_meter_file(path, UTC))
        site.join(self.analyst.invite(site.name)[1])
        sync_jobs(site)
        return site

    def submitted(self):
        submit(self.study)
        for site in self.sites:
            sync_jobs(site)
        return self

    def approve(self, site, **options):
        sync_jobs(site)
        consent.approve(site, request_at(site), accept_no_privacy=True, **options)
        sync_jobs(site)

    def approved(self, **options):
        submit(self.study)
        for site in self.sites:
            self.approve(site, **options)
        return self

    def approved_by(self, site):
        submit(self.study)
        self.approve(site)

    def states(self):
        return {one.label: (one.state, one.reason) for one in site_statuses(self.study)}

    def mailbox(self, site):
        return site.mailbox(site.enrolments()[0])

    def syft_at(self, site):
        folder = site.syft_folder(site.enrolments()[0])
        return open_client(self.mailbox(site), folder, [self.analyst.mailbox.address], owner=True)

    @contextmanager
    def serving(self, runners=None):
        runners = [Runner(site) for site in self.sites] if runners is None else runners
        stop = threading.Event()

        def serve():
            while not stop.wait(0.005):
                for runner in runners:
                    runner.answer_waiting()

        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def run(self, runners=None, on_round=lambda _: None):
        with self.serving(runners):
            return run_study(self.study, on_round)

    def send(self, kind="train", weights=None, **fields):
        """Send the first site one query, as its analyst could."""
        submission = self.study.submission()
        usual = {"study": submission.name, "digest": submission.digest, "attempt": 1}
        usual["round"] = int(kind in ("train", "validate"))
        header = Header(kind=kind, **usual | fields)
        if weights is None:
            weights = {} if kind == "traces" else starting_weights(submission.plan)
            if kind == "finish":
                weights = flattened({"0": weights}) | {WEEKS: np.zeros((1, 168))}
        self.analyst.mailbox.send(self.site.identity.address, QUERIES, pack(header, weights))
        self._asked = header.study

    def reply(self):
        mailbox = self.analyst.mailbox
        (key,) = until(lambda: mailbox.waiting(replies_box(self._asked)))
        reply = unpack(mailbox.read(key))
        mailbox.discard(key)
        return reply

    @property
    def mask_key(self):
        return self.site.masker(self.analyst.mailbox.address).public_key

    def answer(self):
        Runner(self.site).answer_waiting()

    def ask(self, *arguments, **query):
        self.send(*arguments, **query)
        self.answer()
        return self.reply()
