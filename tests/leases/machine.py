"""A machine for tests: its own lease folder, declared or simulated GPUs, and real processes on it."""

import json
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from numweld.hardware import processes
from numweld.leases import lease
from numweld.leases.members import end, members
from numweld.leases.status import machine_status

NUMWELD = [sys.executable, "-m", "numweld"]
LEASE = [*NUMWELD, "lease"]
SHOW = ["sh", "-c", "echo $CUDA_VISIBLE_DEVICES"]
PATIENCE = 120
_HERE = Path(__file__).parent


class ActorError(Exception):
    pass


class Actor:
    """Another process. `actor(code)` gives the value of the code's last line; a lease comes back as its devices."""

    def __init__(self, process):
        self.process, self.pid = process, process.pid

    def send(self, code):
        print(json.dumps(code), file=self.process.stdin, flush=True)

    def answer(self):
        answer = json.loads(read_line(self.process))
        if "error" in answer:
            raise ActorError(answer["error"])
        return answer["value"]

    def __call__(self, code):
        self.send(code)
        return self.answer()


class Machine:
    """Processes that it starts are strangers to the test's own leases, and are killed when it closes."""

    def __init__(self, root, monkeypatch):
        self.root, self.folder, self._monkeypatch, self._started = root, root / "leases", monkeypatch, []
        ours = "NUMWELD_LEASE_PARENT", "NUMWELD_INVENTORY", "NUMWELD_DEVICE"
        for name in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "SLURM_JOB_ID", *ours):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("XDG_STATE_HOME", str(root / "state"))
        monkeypatch.setenv("NUMWELD_LIMITS", os.devnull)
        monkeypatch.setenv("NUMWELD_LEASE_DIR", str(self.folder))

    def records(self):
        return list(self.folder.glob("*.lease"))

    def declare(self, cards):
        """So many H100s, or a list of names with their memory."""
        cards = [("H100", "80GB")] * cards if isinstance(cards, int) else cards
        inventory = [
            {"uuid": f"GPU-{'abcdefgh'[n]}", "name": name, "memory": size} for n, (name, size) in enumerate(cards)
        ]
        (self.root / "inventory.json").write_text(json.dumps(inventory))
        self._monkeypatch.setenv("NUMWELD_INVENTORY", str(self.root / "inventory.json"))

    def simulate(self, *lines):
        """Give the processes started from now on a driver that reports these lines: see `fake_driver.c`."""
        (self.root / "driver.new").write_text("\n".join(lines))
        (self.root / "driver.new").replace(self.root / "driver.txt")
        if not (self.root / "libcuda.so.1").exists():
            if shutil.which("cc") is None:
                pytest.skip("the simulated driver needs a C compiler")
            source = _HERE.parent / "hardware" / "fake_driver.c"
            subprocess.run(["cc", "-shared", "-fPIC", source, "-o", self.root / "libcuda.so.1"], check=True)
            shutil.copy(self.root / "libcuda.so.1", self.root / "libnvidia-ml.so.1")
        self._monkeypatch.setenv("FAKE_DRIVER", str(self.root / "driver.txt"))
        self._monkeypatch.setenv("LD_LIBRARY_PATH", str(self.root), prepend=os.pathsep)
        self._monkeypatch.delenv("NUMWELD_INVENTORY", raising=False)

    def start(self, *command, env=None, **options):
        variables = {name: value for name, value in os.environ.items() if name != "NUMWELD_LEASE_PARENT"}
        options = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE) | options
        process = subprocess.Popen(command, env=variables | (env or {}), text=True, start_new_session=True, **options)
        self._started.append(process)
        return process

    def run(self, *command, input=None, **options):
        process = self.start(*command, stderr=subprocess.PIPE, **options)
        out, err = process.communicate(input, timeout=PATIENCE)
        return subprocess.CompletedProcess(command, process.returncode, out, err)

    def submit(self, *arguments, **options):
        """The id of a new background job."""
        done = self.run(*LEASE, "--background", *arguments, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def actor(self, *wrapper, **options):
        return Actor(self.start(*wrapper, sys.executable, _HERE / "actor.py", **options))

    def descendant(self):
        """An actor that runs under the test's own leases."""
        return self.actor(env=dict(os.environ))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in self._started:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            with suppress(BrokenPipeError), process:
                pass
        for held in list(lease._held.values()):
            held.release()
        if self.records():  # Background jobs are in sessions of their own.
            end(lambda: members({path.stem for path in self.records()}), 0)


def read_line(process):
    assert select.select([process.stdout], [], [], PATIENCE)[0], "the process said nothing"
    line = process.stdout.readline()
    assert line, f"the process ended with status {process.wait()}"
    return line.rstrip("\n")


def until(condition, seconds=PATIENCE):
    give_up = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up, f"still not so after {seconds} s"
        time.sleep(0.01)
    return value


def holders():
    return [[holder["name"] for holder in gpu["holders"]] for gpu in machine_status()["gpus"]]


def queue():
    return [job["name"] for job in machine_status()["queue"]]


def enqueue(actor, name, arguments):
    actor.send(f"held = acquire({name!r}, {arguments})\nheld")
    until(lambda: name in queue())


def suspend(pid):
    os.kill(pid, signal.SIGSTOP)
    until(lambda: processes.process(pid).is_stopped)
