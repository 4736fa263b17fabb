"""The compose files and the systemd unit. Nothing here builds the image."""

import re
import subprocess
from itertools import combinations

import pytest
from containers import Stack, compose_config, instructions, owned_folders, require_namespaces, tool
from support import ROOT, UTC, WATTSHED, until, wattshed

from wattshed.datasites.site import Site
from wattshed.orchestrator.study import Study

STUDY, HOME = ROOT / "docker-compose.yml", ROOT / "deploy" / "home.yml"
HOME_SETTINGS = {"WATTSHED_TIMEZONE": "Europe/London", "WATTSHED_METER_FILES": "/srv/meter"}
SITES = ["site-1", "site-2", "site-3"]

LISTEN = """
import signal, socket
server = socket.create_server(("", 9000))
print("listening", flush=True)
signal.pause()
"""
CONNECT = """
import socket, sys
for host in sys.argv[1:]:
    with socket.socket() as client:
        client.settimeout(2)
        print(client.connect_ex((host, 9000)) == 0)
"""
# The page is drawn only for a browser, so the health check says nothing of it.
DRAW = """
from streamlit.testing.v1 import AppTest
page = AppTest.from_string('''
import sys
from pathlib import Path
from wattshed.app.dashboard.analyst import progress, results, sites
from wattshed.orchestrator.study import Study
for page in (sites, progress, results):
    page.show(Study(Path(sys.argv[1])))
''').run(timeout=600)
assert not page.exception, page.exception
print(*(one.proto.body for one in page.get("html")))
"""


@pytest.fixture(scope="module")
def study():
    return compose_config(STUDY)


@pytest.fixture(scope="module")
def home():
    return compose_config(HOME, **HOME_SETTINGS)


@pytest.mark.parametrize("which", ["study", "home"])
def test_every_service_is_confined_and_checked(request, which):
    services = request.getfixturevalue(which)["services"].values()

    assert {one["image"] for one in services} == {"wattshed"}
    assert [one["build"]["context"] for one in services if "build" in one] == [str(ROOT)]
    for one in services:
        assert one["pull_policy"] == "never"  # or a stranger's image of that name could run
        assert one["read_only"] and one["init"] and one["cap_drop"] == ["ALL"]
        assert one["security_opt"] == ["no-new-privileges:true"]
        assert not one.keys() & {"user", "privileged", "cap_add", "network_mode", "pid", "ipc"}
        assert one["healthcheck"]["test"][0] in ("CMD", "CMD-SHELL")
        assert one["restart"] in ("unless-stopped", "on-failure")
        assert all(port["host_ip"] == "127.0.0.1" for port in one.get("ports", []))
        assert one.get("environment", {}).keys() <= {"WATTSHED_LOG"}  # so no default secret
        for mount in one["volumes"]:
            is_volume = mount["type"] == "volume"
            assert mount["target"] in owned_folders() if is_volume else mount["read_only"]


def test_volumes_are_private_but_for_handing_over(study):
    users = {volume: {} for volume in study["volumes"]}
    for name, service in study["services"].items():
        for mount in service["volumes"]:
            users[mount["source"]][name] = "reads" if mount.get("read_only") else "writes"

    assert users == {
        "relay": {"relay": "writes"},
        "analyst": {"orchestrator": "writes"},
        "studies": {"orchestrator": "writes", "dashboard": "reads"},
        "analyst-key": {"relay": "writes", "orchestrator": "reads"},
        **{site: {site: "writes"} for site in SITES},
        **{f"invitation-{n}": {"orchestrator": "writes", f"site-{n}": "reads"} for n in (1, 2, 3)},
    }


def test_services_meet_only_at_the_relay(study):
    services = study["services"]
    neighbours = {
        frozenset([one, other])
        for one, other in combinations(services, 2)
        if services[one]["networks"].keys() & services[other]["networks"].keys()
    }

    assert neighbours == {frozenset(["relay", one]) for one in ["orchestrator", *SITES]}
    assert services["relay"]["sysctls"] == {"net.ipv4.ip_forward": "0"}
    assert all(study["networks"][one]["internal"] for one in services["relay"]["networks"])
    assert [name for name in services if "ports" in services[name]] == ["dashboard"]


@pytest.mark.parametrize("lacking", HOME_SETTINGS)
def test_a_home_must_name_its_zone_and_its_files(lacking):
    with pytest.raises(ValueError, match=lacking):
        compose_config(HOME, **HOME_SETTINGS | {lacking: ""})


def test_the_image_has_the_locked_packages_and_no_root():
    installs = " ".join(word for words in instructions("RUN") for word in words)

    assert instructions("USER") == [["10001:10001"]]
    assert re.search(r"/whl/cpu .* torch && .* --requirement \S*/requirements.txt", installs)
    everything, *kept, _ = re.findall(r"^[^#\n].*", (ROOT / ".dockerignore").read_text(), re.M)
    assert everything == "*"
    packages = [path.parent.name for path in ROOT.glob("*/py.typed")]
    assert {f"!{name}" for name in packages} <= set(kept)


def test_systemd_accepts_the_unit(tmp_path):
    text = (ROOT / "deploy" / "wattshed-site.service").read_text()
    unit = tmp_path / "wattshed-site.service"
    unit.write_text(text.replace("/opt/wattshed/venv/bin/wattshed", f'"{WATTSHED}"'))

    command = [tool("systemd-analyze"), "verify", unit]
    done = subprocess.run(command, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert unit.name not in done.stdout + done.stderr  # a misspelt setting is only a warning


def test_a_start_script_redoes_only_what_it_left_half_made(tmp_path):
    def start(maker):
        script = f'. "$0"; make_once ./made sh -c "mkdir made; {maker}"'
        subprocess.run(["sh", "-c", script, ROOT / "deploy" / "steps.sh"], cwd=tmp_path)
        return [path.name for path in (tmp_path / "made").iterdir()]

    assert start("touch made/half; kill -9 $$") == ["half"]
    assert start("touch made/whole") == ["whole"]
    assert start("touch made/again") == ["whole"]


@pytest.mark.parametrize("host", ["", "everywhere"])
def test_the_dashboard_refuses_a_host_that_is_no_address(tmp_path, host):
    done = wattshed("dashboard", Site.create(tmp_path / "site", UTC).folder, "--host", host)

    assert done.returncode == 2
    assert "Give --host an IPv4 address" in done.stderr


def test_the_compose_study_finishes_with_sites_kept_apart(study, tmp_path):
    require_namespaces()
    with Stack(study, tmp_path) as stack:

        def until_with_none_failed(condition):
            until(lambda: any(one.poll() for one in stack.running.values()) or condition())
            assert not [name for name, one in stack.running.items() if one.poll()]

        needs = {name: list(one.get("depends_on", ())) for name, one in stack.services.items()}
        for name in (name for name in needs if not needs[name]):
            stack.start(name)
        until_with_none_failed(lambda: stack.is_healthy("relay"))
        for name in (name for name in needs if needs[name] == ["relay"]):
            stack.start(name)
        until_with_none_failed(lambda: stack.running["orchestrator"].poll() == 0)

        finished = Study(stack.volume("studies") / "demo")
        results = finished.results()
        assert results.sites == results.scored == SITES
        assert len(results.rounds) == 3
        assert finished.submission().plan.federation.secure_sum
        drawing = stack.spawn("dashboard", "python", "-c", DRAW, "/studies/demo")
        assert [name for name in stack.services if not stack.is_healthy(name)] == []
        assert "Sites scored: 3." in drawing.communicate()[0]
        assert not stack.run("dashboard", "sh", "-c", "! touch /studies/demo/x").returncode
        assert not list(stack.volume("studies").rglob("*key*"))

        # The relay's success shows that there is something to reach.
        listeners = [stack.spawn(site, "python", "-c", LISTEN) for site in SITES]
        assert [one.stdout.readline() for one in listeners] == ["listening\n"] * 3
        for name in ["relay", "dashboard", *SITES]:
            others = [stack.addresses[site][site] for site in SITES if site != name]
            reached = stack.run(name, "python", "-c", CONNECT, *others).stdout.split()
            assert reached == [str(name == "relay")] * len(others)

        # A restart carries on from what is there. After a reboot, Docker heeds no `depends_on`.
        assert [stack.stop(name) for name in [*SITES, "dashboard"]] == [0] * 4
        stack.stop("relay")
        alive = stack.volume("site-1") / "site" / "alive"
        touched_ns = alive.stat().st_mtime_ns
        for name in ["relay", "site-1", "orchestrator"]:
            stack.start(name)
        until_with_none_failed(lambda: stack.running["orchestrator"].poll() == 0)
        until_with_none_failed(lambda: alive.stat().st_mtime_ns > touched_ns)
        assert finished.results() == results
        assert not [name for name in stack.services if "Traceback" in stack.log(name)]
