"""Keeps some processes contending for the GPUs, kills them at random, and logs what each saw and when.

Usage: contend.py LOG PROCESSES GRANTS
"""

import json
import logging
import os
import random
import signal
import sys
import time
from pathlib import Path

from numweld.leases import acquire

path, processes, grants = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
log = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)


def note(event, pid=None, **facts):
    line = {"event": event, "pid": pid or os.getpid(), "time": time.monotonic(), **facts}
    os.write(log, json.dumps(line).encode() + b"\n")


class NoteQueued(logging.Handler):
    def emit(self, record):
        note("queued")


def contend(chance):
    while True:
        count = chance.choice([1, 1, 1, 2, 2, 3, 4])
        note("asked", count=count)
        with acquire("contender", count, wait=60) as held:
            note("granted", devices=held.devices)
            time.sleep(chance.uniform(0, 0.004))
            if chance.random() < 0.03:  # Most are waiting at any moment, so kills from outside miss the holders.
                kill(os.getpid())
            note("done")


def start(chance):
    seed = chance.random()
    if pid := os.fork():
        return pid
    try:
        contend(random.Random(seed))
    except Exception as error:
        note("failed", error=repr(error))
    finally:
        os._exit(1)


def kill(pid):
    note("killing", pid)
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)


logging.getLogger("numweld.leases").addHandler(NoteQueued())
logging.getLogger("numweld.leases").setLevel(logging.INFO)
chance = random.Random(0)
pids = [start(chance) for _ in range(processes)]
while (text := path.read_text()).count('"granted"') < grants and '"failed"' not in text:
    time.sleep(chance.uniform(0.02, 0.15))
    kill(victim := chance.choice(pids))
    pids = [start(chance) if pid == victim or os.waitpid(pid, os.WNOHANG)[0] else pid for pid in pids]
for pid in pids:
    kill(pid)
