"""Runs a compose file's services without Docker, in namespaces. The checkout is their image."""

import json
import os
import re
import secrets
import shlex
import shutil
import signal
import subprocess
import sys
import tomllib
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from support import HUNG_S, ROOT

SEARCHED = os.pathsep.join([str(ROOT / ".tools" / "bin"), os.environ["PATH"], "/usr/sbin", "/sbin"])
SYSTEM = ["/usr", "/etc", "/bin", "/sbin", "/lib", "/lib64"]
DEVICES = ["/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"]
QUIET = {"capture_output": True, "text": True}


def tool(name):
    return shutil.which(name, path=SEARCHED) or pytest.skip(f"{name} is not installed")


def compose_config(path, **variables):
    """As Compose reads the file, with nothing of this shell's or of a `.env` in it."""
    command = [tool("docker-compose"), "--env-file", os.devnull, "--file", path]
    if subprocess.run([command[0], "config", "--format", "json", "--help"], **QUIET).returncode:
        pytest.skip("docker-compose is too old")
    done = subprocess.run([*command, "config", "--format", "json"], env=variables, **QUIET)
    if done.returncode or done.stderr:
        raise ValueError(done.stderr)
    return json.loads(done.stdout)


def instructions(name):
    """The words of each such instruction in the Dockerfile."""
    text = (ROOT / "Dockerfile").read_text().replace("\\\n", " ")
    return [shlex.split(line) for line in re.findall(rf"^{name} (.*)", text, re.MULTILINE)]


def owned_folders():
    """Those that the image gives to its user."""
    (words,) = [words for words in instructions("RUN") if "-o" in words]
    return [word for word in words[words.index("-o") :] if word.startswith("/")]


def require_namespaces():
    if os.geteuid() != 0:
        pytest.skip("making network namespaces takes root")
    for name in ("ip", "setpriv", "nats-server"):
        tool(name)
    trial = "ip link add type veth && ip link add type bridge && mount -t proc proc /proc"
    command = [tool("unshare"), "--net", "--mount", "--pid", "--fork", "sh", "-c", trial]
    if (done := subprocess.run(command, env={"PATH": SEARCHED}, **QUIET)).returncode:
        pytest.skip(f"this machine allows no namespaces: {done.stderr.strip()}")


def _ip(*arguments):
    subprocess.run([tool("ip"), *arguments], check=True)


class Stack:
    def __init__(self, config, folder):
        self.services, self.folder = config["services"], folder
        self._config, self._prefix = config, f"wattshed-{secrets.token_hex(4)}"
        self._namespaces, self._started, self.running = [], [], {}
        self.addresses = {name: {} for name in self.services}  # by service, then network
        self.user = instructions("USER")[-1][0].split(":")

    def __enter__(self):
        try:
            self._connect()
            (self.folder / "root").mkdir()
            for name in self._config["volumes"]:
                self.volume(name).mkdir(0o700, parents=True)
            first = next(iter(self.services))
            self._own_volumes()
            if self.run(first, "python", "-c", "import wattshed.app.cli").returncode:
                self.user = ["0", "0"]  # only root can read this checkout; it gets no capability
                self._own_volumes()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.kill()  # which ends its whole PID namespace
            process.wait()
        for name in self._namespaces:
            _ip("netns", "delete", name)
        print(*(f"--- {name}\n{self.log(name)}" for name in self.running), sep="\n")

    def volume(self, name):
        return self.folder / "volumes" / name

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def _own_volumes(self):
        for name in self._config["volumes"]:
            os.chown(self.volume(name), *map(int, self.user))

    def _namespace(self, name):
        _ip("netns", "add", space := f"{self._prefix}-{name}")
        self._namespaces.append(space)
        return space

    def _connect(self):
        """The bridges have a namespace too, so that this machine's own network is untouched."""
        switch, networks = self._namespace("bridges"), list(self._config["networks"])
        for net in range(len(networks)):
            _ip("-n", switch, "link", "add", f"br{net}", "up", "type", "bridge")
        for host, (name, service) in enumerate(self.services.items(), 2):
            space = self._namespace(name)
            _ip("-n", space, "link", "set", "lo", "up")
            for network in service["networks"]:
                net = networks.index(network)
                self.addresses[name][network] = address = f"10.0.{net}.{host}"
                outer, inner = f"veth{net}-{host}", f"eth{net}"
                pair = ["type", "veth", "peer", "name", inner, "netns", space]
                _ip("-n", switch, "link", "add", outer, "master", f"br{net}", "up", *pair)
                _ip("-n", space, "address", "add", f"{address}/24", "dev", inner)
                _ip("-n", space, "link", "set", inner, "up")
        for name, own in self.addresses.items():
            lines = ["127.0.0.1 localhost"] + [
                f"{theirs[shared[0]]} {other}"
                for other, theirs in self.addresses.items()
                if (shared := [network for network in theirs if network in own])
            ]
            (hosts := self.folder / f"{name}.hosts").write_text("\n".join(lines) + "\n")
            hosts.chmod(0o644)

    def _mounts(self, name):
        """Commands that make a read-only root, of the software and this service's volumes."""
        root, service = self.folder / "root", self.services[name]

        def bind(source, target, mode="ro"):
            inside = f"{root}{target}"
            yield ["mkdir", "-p", inside] if Path(source).is_dir() else ["test", "-e", inside]
            yield ["mount", "--bind", "-o", mode, source, inside]

        yield ["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", root]
        yield ["mkdir", "-p", *(f"{root}{one}" for one in ["/dev", "/proc", *service["tmpfs"]])]
        yield ["touch", *(f"{root}{one}" for one in DEVICES)]
        yield ["mount", "-t", "proc", "proc", root / "proc"]
        for path in service["tmpfs"]:
            yield ["mount", "-t", "tmpfs", "-o", "noexec", "tmpfs", f"{root}{path}"]
        project = tomllib.loads((ROOT / "pyproject.toml").read_text())
        packages = [ROOT / one for one in project["tool"]["setuptools"]["package-dir"].values()]
        for path in [*SYSTEM, sys.base_prefix, sys.prefix, *packages, *DEVICES]:
            yield from bind(path, path) if Path(path).exists() else ()
        yield from bind(ROOT / "deploy", "/opt/wattshed/deploy")
        yield ["ln", "-s", sys.prefix, f"{root}/opt/wattshed/venv"]
        yield from bind(self.folder / f"{name}.hosts", "/etc/hosts")
        yield ["mkdir", "-p", *(f"{root}{one}" for one in owned_folders())]
        for one in service["volumes"]:
            mode = "ro" if one.get("read_only") else "rw"
            yield from bind(self.volume(one["source"]), one["target"], mode)
        yield ["mount", "-o", "remount,ro", root]

    def _command(self, name, command):
        service = self.services[name]
        variables = [word for words in instructions("ENV") for word in words]
        variables += [f"{key}={value}" for key, value in service.get("environment", {}).items()]
        enter = ["unshare", f"--root={self.folder / 'root'}"]
        enter += [f"--wd={instructions('WORKDIR')[-1][0]}"]
        enter += ["setpriv", f"--reuid={self.user[0]}", f"--regid={self.user[1]}", "--clear-groups"]
        enter += ["--bounding-set=-all", "--inh-caps=-all", "--no-new-privs", "--pdeathsig=keep"]
        lines = [
            "umask 022",
            *(
                f"echo {value} > /proc/sys/{key.replace('.', '/')}"
                for key, value in service.get("sysctls", {}).items()
            ),
            *(shlex.join(map(str, words)) for words in self._mounts(name)),
            shlex.join(["exec", *enter, "env", "-i", *variables, *command]),
        ]
        inside = [tool("ip"), "netns", "exec", f"{self._prefix}-{name}"]
        alone = ["unshare", "--mount", "--pid", "--kill-child"]
        return [*inside, *alone, "sh", "-ec", "\n".join(lines)]

    def spawn(self, name, *command, **options):
        """Beside the service: on its networks, with its volumes."""
        process = subprocess.Popen(
            self._command(name, command),
            env={"PATH": SEARCHED},
            stdin=subprocess.DEVNULL,
            stderr=subprocess.STDOUT,
            text=True,
            **{"stdout": subprocess.PIPE} | options,
        )
        self._started.append(process)
        return process

    def run(self, name, *command):
        process = self.spawn(name, *command)
        said = process.communicate(timeout=HUNG_S)[0]
        return subprocess.CompletedProcess(command, process.returncode, said)

    def start(self, name):
        with (self.folder / f"{name}.log").open("a") as log:
            self.running[name] = self.spawn(name, *self.services[name]["command"], stdout=log)

    def stop(self, name):
        """As `docker stop` does, with its ten seconds. Returns the exit status."""
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(self.running[name].pid).children():
                child.send_signal(signal.SIGTERM)
        return self.running[name].wait(10)

    def is_healthy(self, name):
        kind, *check = self.services[name]["healthcheck"]["test"]
        return not self.run(name, *(["sh", "-c"] if kind == "CMD-SHELL" else []), *check).returncode
