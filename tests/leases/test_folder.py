"""What others leave in the lease folder."""

import fcntl
import json
import os
import resource
import time
from contextlib import ExitStack

import pytest
from leases.machine import ActorError, holders, queue

from numweld.errors import LeaseError
from numweld.leases import acquire, folder
from numweld.leases.records import Record, encode

VALID = json.loads(encode(Record("holding", "planted", {"GPU-a": None})))

OPTIONAL = "job", "command", "timeout", "shares", "kinds", "is_touched"


@pytest.fixture
def plant(machine):
    """Puts a locked file in the folder, as a live job would."""
    machine.folder.mkdir()
    with ExitStack() as files:

        def write(content):
            file = files.enter_context(open(machine.folder / f"{os.urandom(8).hex()}.lease", "wb", buffering=0))
            fcntl.flock(file, fcntl.LOCK_EX)
            file.write(content if isinstance(content, bytes) else json.dumps(content).encode())

        yield write


def test_a_new_folder_is_open_to_all_users(machine):
    acquire("job")
    assert machine.folder.stat().st_mode & 0o7777 == 0o1777


def test_junk_in_a_locked_file_is_passed_over(plant):
    for content in (b"", b"\xff\x00", b"[" * 60_000, b"x" * 10**6, b"9" * 5000, [], {}, {"version": 1}):
        plant(content)
    for key in VALID.keys() - {"name", "ticket", *OPTIONAL}:
        for value in ("text", -1, [[]], {"GPU-a": "x"}, float("nan"), 10**400):
            plant(VALID | {key: value})
    assert holders() == [[], [], [], []]
    plant(VALID)
    assert acquire("job", 3).devices == ["cuda:1", "cuda:2", "cuda:3"]


def test_junk_in_an_optional_field_does_not_hide_a_holder(plant):
    plant(VALID | dict.fromkeys(OPTIONAL, (-1,)))
    assert holders()[0] == ["planted"]


def test_links_and_special_files_are_neither_followed_nor_written(machine):
    machine.folder.mkdir()
    precious, absent = machine.root / "precious", machine.root / "absent"
    precious.write_text(json.dumps(VALID))
    names = (machine.folder / f"{number:016x}.{kind}" for number in range(9) for kind in ("lease", "new"))
    for make in (lambda path: path.symlink_to(precious), lambda path: path.symlink_to(absent), os.mkfifo, os.mkdir):
        make(next(names))
        make(next(names))
    (machine.folder / "notes.txt").write_text("mine")
    with open(precious) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert len(acquire("../../job", 4).devices) == 4
    assert json.loads(precious.read_text()) == VALID
    assert (machine.folder / "notes.txt").read_text() == "mine"
    assert sorted(os.listdir(machine.root)) == ["inventory.json", "leases", "precious"]


def test_a_newer_version_s_gpus_are_left_alone(plant):
    plant({"version": 2, "gpus": {"GPU-a": {"shape": "unheard of"}}})
    assert acquire("job").devices == ["cuda:1"]
    assert holders()[0] == ["(a newer numweld)"]


def test_a_waiter_past_its_deadline_holds_up_nobody(plant):
    waiter = VALID | {"state": "waiting", "count": 1}
    plant(waiter | {"name": "expired", "deadline": time.time() - 1})
    plant(waiter | {"name": "patient", "deadline": time.time() + 600, "gpus": {"GPU-b": None}})
    assert queue() == ["patient"]
    assert acquire("job", 3).devices == ["cuda:0", "cuda:2", "cuda:3"]


def test_a_name_in_a_refusal_is_plain_text(machine):
    acquire("\x1b[2Jwiped\nline", 4)
    with pytest.raises(LeaseError, match=r'held by "\\x1b\[2Jwiped\\nline"'):
        acquire("job")


def test_a_folder_that_cannot_be_used_is_no_reason_to_fall_back(machine):
    machine.folder.write_text("a file")
    with pytest.raises(LeaseError, match=r"Not a directory.*NUMWELD_LEASE_DIR"):
        acquire("job", fallback="cpu")


def test_a_folder_that_stays_locked_is_an_error_and_not_a_hang(machine, monkeypatch):
    monkeypatch.setattr(folder, "_LOCK_PATIENCE", 0.05)
    with folder.open_folder(machine.folder) as other, pytest.raises(LeaseError, match="suspended"):
        fcntl.flock(other.fileno(), fcntl.LOCK_EX)
        acquire("job")


def test_running_out_of_descriptors_does_not_hide_a_holder(machine):
    acquire("holder", 4)
    actor = machine.actor()
    actor(
        "import resource\n"
        "from numweld.leases.folder import location, open_folder\n"
        "folder = (opened := open_folder(location())).__enter__()\n"
        f"resource.setrlimit({resource.RLIMIT_NOFILE}, (3, 3))"
    )
    record_id = machine.records()[0].stem
    with pytest.raises(ActorError, match="Too many open files"):
        actor(f"folder.records([{record_id!r}])")
