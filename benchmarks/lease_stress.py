"""Sends real background jobs of mixed sizes through four declared GPUs, and stops, continues and kills them at random.

It then checks, by rules of its own, that no two overlapped, none was lost, equals started in order, and no GPU lay
idle. The lease folder and the history are its own. Exits with 1 if a check fails.
"""

import argparse
import itertools
import json
import math
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from numweld.leases import acquire_for_command
from numweld.leases.folder import live_records

NUMWELD = [sys.executable, "-m", "numweld"]
GPUS, CARD_GB, CONTEXT_GB = [f"GPU-{letter}" for letter in "abcd"], 80, 0.6
SIZES = [(1, None)] * 5 + [(2, None)] * 2 + [(3, None), (4, None)] + [(1, 20)] * 2 + [(1, 35), (2, 20)]
TIMEOUTS = [None, 120, 3600, 3600]
SCRIPT = 'echo "start $0 $CUDA_VISIBLE_DEVICES" >> events; sleep $1; echo "end $0" >> events'
WAKING_SECONDS = 0.5  # A waiter that has been continued counts as stopped until it has looked once.


@dataclass
class Job:
    gpus: int
    gigabytes: int | None
    timeout: int | None
    id: int = 0
    stops: list[list[float]] = field(default_factory=list)  # From and until.
    fate: str | None = None  # What was done to end it.

    def was_stopped(self, at: float) -> bool:
        return any(start <= at <= end + WAKING_SECONDS for start, end in self.stops)


def fits(job: Job, sharers: list[Job]) -> bool:
    budgets = [each.gigabytes for each in (job, *sharers)]
    return not sharers or (None not in budgets and sum(budgets) + CONTEXT_GB * len(budgets) <= CARD_GB)


def submit(jobs: list[Job], by_id: dict[int, Job], longest: float, chance: random.Random) -> None:
    for job in jobs:
        flags = f"--gpus {job.gpus}" + f" --memory {job.gigabytes}GB" * bool(job.gigabytes)
        flags += f" --timeout {job.timeout}" * bool(job.timeout)
        command = ["sh", "-c", SCRIPT, str(id(job)), f"{chance.uniform(0.05, longest):.2f}"]
        job.id = int(subprocess.check_output([*NUMWELD, "lease", "--background", *flags.split(), "--", *command]))
        by_id[job.id] = job


def harass(by_id: dict[int, Job], longest_stop: float, chance: random.Random, done: threading.Event) -> None:
    def resume(job: Job, pid: int) -> None:
        with suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGCONT)
        job.stops[-1][1] = time.time()

    while not done.wait(chance.uniform(0.05, 0.4)):
        records = [each for each in live_records() if (job := by_id.get(each.job)) and not job.fate]
        records = [each for each in records if not by_id[each.job].was_stopped(time.time())]
        waiters = sorted((each for each in records if each.state == "waiting"), key=lambda each: each.job)
        holders = [each for each in records if each.state == "holding"]
        if not (victims := chance.choice([holders, waiters[:2], waiters[:2], waiters])):
            continue
        record = chance.choice(victims)
        job, action = by_id[record.job], chance.choices(["stop", "kill", "kill the runner", "cancel"], [17, 1, 1, 1])[0]
        with suppress(ProcessLookupError):
            if action == "stop":
                job.stops.append([time.time(), math.inf])
                # A stopped holder stalls the queue by right, so those stops are kept short.
                seconds = chance.uniform(0, longest_stop if record.state == "waiting" else longest_stop / 4)
                threading.Timer(seconds, resume, (job, record.pid)).start()
                os.killpg(record.pid, signal.SIGSTOP)
                continue
            job.fate = action
            if action == "kill the runner":  # Its command goes on, and must keep its GPUs.
                os.kill(record.pid, signal.SIGKILL)
                continue
            with open("events", "a") as events:
                print("end", id(job), file=events)
            if action == "kill":
                os.killpg(record.pid, signal.SIGKILL)
            else:
                subprocess.run([*NUMWELD, "cancel", str(job.id)], check=True, capture_output=True)


def idle_now(by_id: dict[int, Job]) -> set[object]:
    """The empty GPUs that a waiter may use now, and that waiter."""
    records, now = live_records(), time.time()
    holders = [each for each in records if each.state == "holding"]
    if any(each.job not in by_id for each in holders):
        return set()
    sharers = {gpu: [by_id[each.job] for each in holders if gpu in each.gpus] for gpu in GPUS}
    queue = sorted({each.job for each in records if each.job in by_id} - {each.job for each in holders})
    waiters = [by_id[job] for job in queue if not by_id[job].was_stopped(now + WAKING_SECONDS)]
    # The first may use whatever fits. So may one that ends before any holder does, since it can delay nobody.
    first_end = min((each.since + (each.timeout or 0) for each in holders), default=now)
    for job in waiters[:1] + [job for job in waiters if job.timeout and now + 2 * job.timeout < first_end]:
        if sum(fits(job, sharers[gpu]) for gpu in GPUS) >= job.gpus:
            return {job.id, *(gpu for gpu in GPUS if not sharers[gpu])}
    return set()


def overlaps(jobs: list[Job]) -> int:
    """By the commands' own account. A job that is about to be killed has its end written for it."""
    by_name, running, ended, found = {str(id(job)): job for job in jobs}, {}, set(), 0
    for event, name, *shown in map(str.split, Path("events").read_text().splitlines()):
        if event == "end":
            ended.add(name)
            running.pop(name, None)
        elif name not in ended:
            job, gpus = by_name[name], set(shown[0].split(","))
            on = [[by_name[other] for other in running if gpu in running[other]] for gpu in gpus]
            found += len(gpus) != job.gpus or not all(fits(job, sharers) for sharers in on)
            running[name] = gpus
    return found


def judge(jobs: list[Job], longest_idle: float) -> dict[str, float]:
    history = {job["id"]: job for job in json.loads(subprocess.check_output([*NUMWELD, "history", "--json"]))["jobs"]}
    starts = Counter(line.split()[1] for line in Path("events").read_text().splitlines() if line.startswith("start"))
    started = {job.id: history[job.id]["started"] for job in jobs if job.id in history and history[job.id]["started"]}
    passed = [
        (first, second)
        for first, second in itertools.combinations((job for job in jobs if job.id in started), 2)
        if started[second.id] < started[first.id] and not first.was_stopped(started[second.id])
    ]
    return {
        "jobs": len(jobs),
        "stops": sum(len(job.stops) for job in jobs),
        "killed or cancelled": sum(job.fate is not None for job in jobs),
        "started ahead of a job of another size or limit": len({second.id for _, second in passed}),
        "overlaps": overlaps(jobs),
        "lost": sum(
            job.id not in history or not (job.fate or (history[job.id]["state"], starts[str(id(job))]) == ("done", 1))
            for job in jobs
        ),
        "out of order": sum((a.gpus, a.gigabytes, a.timeout) == (b.gpus, b.gigabytes, b.timeout) for a, b in passed),
        "longest idle, s": round(longest_idle, 2),
    }


def run(count: int, longest_job: float, longest_stop: float, seed: int) -> dict[str, float]:
    chance, by_id, done = random.Random(seed), {}, threading.Event()
    jobs = [Job(*chance.choice(SIZES), chance.choice(TIMEOUTS)) for _ in range(count)]
    early = count * 3 // 4
    # Most are queued before any starts, and the rest arrive at a moving queue. They must not inherit this lease.
    with acquire_for_command("gate", 4):
        submit(jobs[:early], by_id, longest_job, chance)
    late = threading.Thread(target=submit, args=(jobs[early:], by_id, longest_job, chance))
    trouble = threading.Thread(target=harass, args=(by_id, longest_stop, random.Random(seed), done))
    late.start()
    trouble.start()
    idle_since, longest_idle = {}, 0.0
    try:
        while late.is_alive() or live_records():
            now = time.monotonic()
            idle_since = {each: idle_since.get(each, now) for each in idle_now(by_id)}
            longest_idle = max(longest_idle, now - min(idle_since.values(), default=now))
            if longest_idle > 60:
                break
            time.sleep(0.03)
    finally:
        done.set()
        trouble.join()
        late.join()
        subprocess.run([*NUMWELD, "cancel", "--all"], check=True)
    return judge(jobs, longest_idle)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=200)
    parser.add_argument("--longest-job", type=float, default=1.0, metavar="SECONDS")
    parser.add_argument("--longest-stop", type=float, default=4.0, metavar="SECONDS")
    parser.add_argument("--most-idle", type=float, default=2.0, metavar="SECONDS")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        os.chdir(root)
        Path("gpus.json").write_text(json.dumps([{"uuid": gpu, "memory": f"{CARD_GB}GB"} for gpu in GPUS]))
        for name in ("CUDA_VISIBLE_DEVICES", "NUMWELD_LEASE_PARENT", "SLURM_JOB_ID"):
            os.environ.pop(name, None)
        os.environ.update(NUMWELD_LEASE_DIR=f"{root}/leases", NUMWELD_INVENTORY=f"{root}/gpus.json")
        os.environ.update(NUMWELD_LIMITS=os.devnull, XDG_STATE_HOME=f"{root}/state")
        figures = run(options.jobs, options.longest_job, options.longest_stop, options.seed)
    print(json.dumps(figures, indent=2))
    faults = figures["overlaps"] + figures["lost"] + figures["out of order"]
    sys.exit(int(faults > 0 or figures["longest idle, s"] > options.most_idle))


if __name__ == "__main__":
    main()
