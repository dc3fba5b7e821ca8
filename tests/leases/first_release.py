"""A stand-in for the first release of numweld: its records, its locking, and its strictness about what it reads."""

import fcntl
import json
import os
import time
from pathlib import Path

# As that release wrote them.
HOLDER = (
    '{"version": 1, "state": "holding", "name": "old", "gpus": {"GPU-a": null}, "ancestors": [], "count": 0, '
    '"memory": null, "ticket": 0, "deadline": null, "since": 1767225600.25, "pid": 4284, "namespace": 4026531836}'
)
WAITER = (
    '{"version": 1, "state": "waiting", "name": "old waiter", "gpus": {"GPU-a": 80000000000, "GPU-b": 80000000000}, '
    '"ancestors": [], "count": 2, "memory": null, "ticket": 1, "deadline": null, "since": 1767225601.5, "pid": 4285, '
    '"namespace": 4026531836}'
)


class Lease:
    """One whole GPU. It reads and then publishes under an exclusive lock on the folder, and never looks again."""

    def __init__(self, name):
        folder = Path(os.environ["NUMWELD_LEASE_DIR"])
        uuids = [gpu["uuid"] for gpu in json.loads(Path(os.environ["NUMWELD_INVENTORY"]).read_text())]
        lock = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            held = {uuid for path in folder.glob("*.lease") for uuid in _held_by(path)}
            if not (free := [uuid for uuid in uuids if uuid not in held]):
                raise RuntimeError("every GPU is held by another")
            time.sleep(0.001)  # Widens the gap that only the lock protects.
            self._path, self.devices = folder / f"{os.urandom(8).hex()}.lease", [f"cuda:{uuids.index(free[0])}"]
            self._file = self._path.with_suffix(".new").open("x")
            fcntl.flock(self._file, fcntl.LOCK_EX)
            print(json.dumps(json.loads(HOLDER) | {"name": name, "gpus": {free[0]: None}}), file=self._file, flush=True)
            self._path.with_suffix(".new").rename(self._path)
        finally:
            os.close(lock)

    def release(self):
        self._path.unlink()
        self._file.close()


def _held_by(path):
    try:
        with path.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                return []
            except BlockingIOError:
                record = json.load(file)
    except FileNotFoundError:
        return []
    assert record["version"] == 1 and record.keys() >= json.loads(HOLDER).keys(), record
    return record["gpus"] if record["state"] == "holding" else []
