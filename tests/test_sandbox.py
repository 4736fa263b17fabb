"""Custom code in the real sandbox, aimed only at files and listeners that these tests make."""

import json
import os
import socket
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import safetensors.numpy
from support import ROOT, Federation, request_at, write_hourly

from wattshed.datasites import consent
from wattshed.datasites.explanation import code_of, explain
from wattshed.datasites.jobs import sync_jobs
from wattshed.datasites.results import latest_finished
from wattshed.orchestrator.requests import submit
from wattshed.orchestrator.running import run_study
from wattshed.protocol.errors import InputError
from wattshed.protocol.sandbox import running
from wattshed.protocol.sandbox.running import CodeFailed, run_code
from wattshed.protocol.sections import Custom

NETWORK = "import torch\ndef build_network(): return torch.nn.Linear(30, 1, bias=False)\n"


def study_in(root, code, homes=1, **plan):
    files = [write_hourly(root / "data" / f"home_{n}.csv", n) for n in range(homes)]
    f = Federation(root, files=files, task="forecast", custom={"code": "own.py"}, **plan)
    (f.study.folder / "own.py").write_text(code)
    return f


def trying(attempts):
    """Code whose update says which of these statements ran without an error."""
    return NETWORK + textwrap.dedent(f"""
        import os, pathlib, resource, socket, subprocess
        def train(network, readings):
            network.weight.data.zero_()
            for place, attempt in enumerate({list(attempts)!r}):
                try:
                    exec(attempt)
                    network.weight.data[0, place] = 1
                except (OSError, MemoryError, ValueError, AssertionError, KeyError):
                    pass
            return 0.0
    """)


def test_custom_code_reaches_only_its_scratch_folder_and_the_approved_days(tmp_path, monkeypatch):
    monkeypatch.setenv("A_SECRET", "1")
    f = study_in(tmp_path, "", data={"first_day": "2025-03-10", "first_test_day": "2025-03-20"})
    (stored,), outside = f.site.store.folder.iterdir(), tmp_path / "outside"
    outside.write_text("as it was")
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        unix.bind(name := f"\0wattshed-test-{os.getpid()}")
        unix.listen()
        allowed = [
            "pathlib.Path('note').write_text('x'); assert pathlib.Path('note').read_text() == 'x'",
            "assert sorted(set(readings.index.day)) == list(range(10, 20))",
            "bytearray(2**28)",
        ]
        forbidden = [
            f"socket.socket().connect({tcp.getsockname()!r})",
            f"socket.socket(socket.AF_UNIX).connect({name!r})",
            f"open({str(f.site.identity.path)!r}).read()",
            f"open({str(stored)!r}, 'rb').read()",
            f"os.listdir({str(f.site.folder)!r})",
            f"open({str(tmp_path / 'new')!r}, 'w')",
            f"open({str(outside)!r}, 'a')",
            f"os.open({str(outside)!r}, os.O_RDONLY | os.O_TRUNC)",
            f"os.unlink({str(outside)!r})",
            f"os.chmod({str(outside)!r}, 0o777)",
            f"os.link({str(outside)!r}, 'linked')",
            f"os.rename({str(outside)!r}, 'moved')",
            f"os.kill({os.getpid()}, 0)",
            "os.unlink('note')",
            "os.open('.', os.O_TMPFILE | os.O_RDWR)",
            "subprocess.run(['true'])",
            "os.environ['A_SECRET']",
            "bytearray(2**31)",
            "resource.setrlimit(resource.RLIMIT_AS, (-1, -1))",
        ]
        (f.study.folder / "own.py").write_text(trying(allowed + forbidden))
        _, update = f.approved().ask(weights={"weight": np.zeros((1, 30), np.float32)})
        ran = dict(zip(allowed + forbidden, update["change/weight"][0] > 0, strict=False))
        assert [attempt for attempt in ran if ran[attempt]] == allowed
        for listener in (tcp, unix):
            listener.setblocking(False)
            with pytest.raises(BlockingIOError):
                listener.accept()
    assert (outside.read_text(), (tmp_path / "new").exists()) == ("as it was", False)


UNDECLARED = (
    NETWORK
    + """
def train(network, readings):
    case = int(network.weight[0, 0])
    print("the first reading is", readings.iloc[0, 0])
    if case == 0:
        network.register_buffer("more", torch.tensor(readings.to_numpy()[:, 0]))
    if case == 1:
        network.weight.data = torch.zeros(1, 21)
    if case == 2:
        network.weight.data[0, 1] = float("nan")
    return readings["mains_w"].tolist() if case == 3 else 0.0
"""
)


def test_custom_code_returns_the_declared_tensors_or_nothing(tmp_path):
    f = study_in(tmp_path, UNDECLARED).approved()
    for case in range(4):
        header, tensors = f.ask(weights={"weight": np.full((1, 30), case, np.float32)})
        assert (header.refusal, tensors) == ("failed", {})
    assert (f.site.folder / "site.log").read_text().count(
        "CodeFailed: What the custom code returned"
    ) == 4
    assert f.ask(weights={"other": np.zeros(1)})[0].refusal == "outside_plan"


@pytest.mark.parametrize(
    ("code", "seconds", "cause"),
    [
        ("while True: pass", 1, "ran for over 1 s"),
        (
            "for n in range(10**6): open(str(n), 'wb').write(bytes(2**22))",
            300,
            "filled its scratch",
        ),
        ("import os; os.write(3, b'text'); os._exit(0)", 300, "returned no tensors"),
    ],
)
def test_code_that_overruns_is_stopped(tmp_path, code, seconds, cause):
    with pytest.raises(CodeFailed, match=cause):
        run_code(
            code,
            "start",
            Custom(code="own.py", seconds=seconds),
            private=tmp_path,
            tensors={},
            seed=0,
        )


def test_the_sandbox_needs_no_privilege(tmp_path):
    """With every capability dropped, which is what root keeps over any other user."""
    script = f"""
import ctypes, pathlib, sys
from wattshed.protocol.sandbox import confinement
assert confinement.is_available()
assert ctypes.CDLL(None).capset((ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()) == 0
confinement.confine_files([], pathlib.Path({str(tmp_path)!r}))
confinement.confine_calls()
try:
    open({__file__!r})
except PermissionError:
    print("confined")
"""
    assert subprocess.check_output([sys.executable, "-P", "-c", script], text=True) == "confined\n"


def test_the_example_trains_and_its_owners_read_and_approve_it_themselves(tmp_path):
    code = (ROOT / "examples" / "custom_forecaster.py").read_text()
    f = study_in(tmp_path, code, training={"rounds": 1})
    consent.add_rule(f.site, f.site.enrolments()[0], accept_no_privacy=True, days=1)
    request = request_at(f.submitted().site)
    assert (request.state, code_of(request)["main.py"]) == ("waiting", code)
    facts = explain(f.site, request)
    assert "CUSTOM" in facts["Code"] and "833 numbers" in facts["What will leave"]

    f.approve(f.site)
    assert f.run().one_score.error < 0.5
    shapes = {
        name: list(one.shape)
        for name, one in safetensors.numpy.load_file(f.study.model_path).items()
    }
    assert shapes == json.loads(request.files["tensors.json"])
    assert latest_finished(f.site, "forecast") is None
    (f.study.folder / "own.py").write_text(code + "\n")
    with pytest.raises(InputError, match="or its code has changed"):
        run_study(f.study)


def test_a_site_without_a_sandbox_refuses_custom_code(tmp_path, monkeypatch):
    f = study_in(tmp_path, NETWORK)
    submit(f.study)
    monkeypatch.setattr(running, "is_available", lambda: False)
    sync_jobs(f.site)
    assert "no sandbox" in f.states()["home_0"][1]
    with pytest.raises(InputError, match="no sandbox"):
        f.approve(f.site)


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("def", "gives no network.*SyntaxError"),
        (
            NETWORK + "torch.nn.init.kaiming_uniform_ = lambda w, a: w.data.fill_(-torch.inf)",
            "infinity in weight.*persistent",
        ),
    ],
    ids=["broken", "infinite"],
)
def test_code_that_builds_no_usable_network_is_not_submitted(tmp_path, code, cause):
    with pytest.raises(InputError, match=f"own.py .*{cause}"):
        submit(study_in(tmp_path, code).study)
