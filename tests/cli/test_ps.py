"""`numweld ps`."""

import json
import os
import select
import signal
import time

import pytest
from click.testing import CliRunner
from leases.machine import NUMWELD, PATIENCE, Machine, queue, read_line, until

from numweld.cli.ps import command
from numweld.leases import acquire
from numweld.leases.wording import user_name

GB = 10**9
USER = user_name(os.geteuid())


@pytest.fixture
def machine(tmp_path, monkeypatch):
    with Machine(tmp_path, monkeypatch) as machine:
        machine.declare(2)
        yield machine


def ps(*arguments):
    result = CliRunner().invoke(command, arguments, catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def test_holders_come_first_and_then_the_queue(machine, monkeypatch):
    acquire("trainer", memory="20GB")
    waiter = machine.actor()
    waiter.send("acquire('large', 2, wait=60)")
    until(queue)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # The view is of the machine, not of this process.

    status = json.loads(ps("--json"))
    (holder,), (job,) = status["gpus"][0]["holders"], status["queue"]
    assert holder.pop("age") >= job.pop("age") >= 0
    assert holder.items() >= {"name": "trainer", "user": USER, "pid": os.getpid(), "memory": 20 * GB}.items()
    assert job.items() >= {"name": "large", "user": USER, "pid": waiter.pid, "gpus": 2, "memory": None}.items()
    assert (holder["id"], holder["within"], holder["idle"], job["id"], job["stopped"]) == (1, None, None, 2, False)
    assert job["command"].endswith("actor.py")

    _, first, also_first, second, _, headings, running, waiting = ps().splitlines()
    assert "unknown of 80 GB" in first and f"trainer ({USER}, job 1, 20 GB)" in first
    assert all(f"kept for large ({USER}, job 2)" in line for line in (also_first, second))
    assert headings.split() == ["ID", "State", "GPUs", "PID", "User", "Age", "Command"]
    assert running.split()[:5] == ["1", "running", "0", str(os.getpid()), USER]
    assert waiting.split()[:6] == ["2", "waiting", "2", "GPUs", str(waiter.pid), USER] and "large: " in waiting


def test_names_are_plain_text(machine):
    name = "[bold]a[/x] :smile: \x1b]0;title\x07\r\n\u202e\ud800é"
    acquire(name)
    assert r"[bold]a[/x] :smile: \x1b]0;title\x07\r\n\u202e\ud800é" in ps()
    assert json.loads(ps("--json"))["gpus"][0]["holders"][0]["name"] == name


def test_commands_are_plain_text(machine):
    job = machine.start(*NUMWELD, "lease", "--", "sh", "-c", "echo; cat", "[red]\x1b[2J\n", b"\xff", "x" * 100_000)
    read_line(job)
    assert r"sh -c 'echo; cat' '[red]\x1b[2J\n' '\udcff' xxx" in ps()
    assert len(json.loads(ps("--json"))["gpus"][0]["holders"][0]["command"]) == 1000


def test_looking_creates_nothing(machine):
    assert "No job is running or waiting" in ps()
    assert not machine.folder.exists()


def test_a_machine_with_no_gpu_says_so(machine):
    machine.declare(0)
    assert "No GPU" in ps()
    assert json.loads(ps("--json")) == {"version": 1, "gpus": [], "queue": [], "cpu": []}


def test_memory_load_and_unleased_use_come_from_the_driver(machine):
    other = machine.start("cat").pid
    machine.simulate(f"gpu GPU-a H100 {80 * GB}", f"compute GPU-a {other} {2 * GB}")
    row = machine.run(*NUMWELD, "ps").stdout.splitlines()[1]
    assert " ".join(row.split()) == f"0 H100 3 GB of 80 GB 42% none pid {other} ({USER}, 2 GB)"


def test_a_holder_s_memory_and_idle_time_come_from_the_driver(machine):
    def holder():
        return json.loads(machine.run(*NUMWELD, "ps", "--json").stdout)["gpus"][0]["holders"][0]

    card = f"gpu GPU-a H100 {80 * GB}"
    machine.simulate(card)
    pid = read_line(machine.start(*NUMWELD, "lease", "--", "sh", "-c", "echo $$; exec cat"))
    machine.simulate(card, f"compute GPU-a {pid} {7 * GB}")
    assert (holder()["memory_used"], holder()["idle"]) == (7 * GB, 0)
    record = machine.records()[0]
    os.utime(record, (0, 0))
    until(lambda: record.stat().st_mtime > 0)  # While its GPU is busy, the holder says so.
    machine.simulate(card, f"compute GPU-a {pid} {7 * GB}", "load GPU-a - 0")
    until(lambda: os.utime(record, (0, time.time() - 7200)) or holder()["idle"] >= 7200)
    assert machine.run(*NUMWELD, "ps").stdout.split("\n")[-2].split()[7:11] == ["7", "GB", "2", "h"]


def test_watching_as_json_gives_a_line_for_each_look(machine):
    watcher = machine.start(*NUMWELD, "ps", "--watch", "--json")
    assert json.loads(read_line(watcher))["gpus"][0]["holders"] == []
    acquire("newcomer")
    assert until(lambda: json.loads(read_line(watcher))["gpus"][0]["holders"])[0]["name"] == "newcomer"


def test_watching_in_a_terminal_redraws_until_ctrl_c(machine):
    screen, terminal = os.openpty()
    options = {"stdout": terminal, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    watcher = machine.start(*NUMWELD, "ps", "--watch", env={"TERM": "xterm", "COLUMNS": "120"}, **options)
    shown = bytearray()

    def shows(text):
        if select.select([screen], [], [], 0)[0]:
            shown.extend(os.read(screen, 65536))
        return text in shown

    until(lambda: shows(b"free"))
    acquire("newcomer")
    until(lambda: shows(b"newcomer"))
    assert b"\x1b[1A" in shown  # Cursor up: the table is replaced, not repeated.
    watcher.send_signal(signal.SIGINT)
    assert watcher.wait(PATIENCE) == 0
    os.close(screen)
    os.close(terminal)
