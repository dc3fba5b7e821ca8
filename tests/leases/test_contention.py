"""32 processes, 4 GPUs, 1,000 grants and random kills, judged by the processes' own clocks."""

import itertools
import json
import math
import sys
from pathlib import Path

from numweld.leases import acquire


def requests_in(log):
    """The time of each event of each request. A kill ends a process's last request, if it had not ended."""
    requests, current, killed = [], {}, {}
    for line in map(json.loads, log.read_text().splitlines()):
        event, pid = line["event"], line["pid"]
        assert event != "failed", line["error"]
        if event == "killing":
            killed.setdefault(pid, line["time"])
            continue
        if event == "asked":
            requests.append({})
            current[pid] = requests[-1]
        current[pid].update(line, **{event: line["time"]})
    return [request | {"end": request.get("done", killed[request["pid"]])} for request in requests]


def test_grants_never_overlap_and_nobody_starves(machine):
    log = machine.root / "log"
    result = machine.run(sys.executable, Path(__file__).with_name("contend.py"), log, "32", "1000")
    assert result.returncode == 0, result.stderr
    requests = requests_in(log)
    granted = sorted((request for request in requests if "granted" in request), key=lambda request: request["granted"])
    assert len(granted) >= 1000
    assert all(len(set(request["devices"])) == request["count"] for request in granted)
    assert any("done" not in request for request in granted), "no holder was killed"
    assert sum("granted" not in request for request in requests) > 32, "no waiter was killed"

    for device in ("cuda:0", "cuda:1", "cuda:2", "cuda:3"):
        uses = [request for request in granted if device in request["devices"]]
        assert all(first["end"] <= second["granted"] for first, second in itertools.pairwise(uses))

    # Those that want every GPU starve first. Once one is queued, nobody who asks later is served before it.
    large = [request for request in requests if request["count"] == 4 and "queued" in request]
    assert len(large) > 50
    for request in large:
        served = min(request.get("granted", math.inf), request["end"])
        assert not [other for other in granted if other["asked"] > request["queued"] and other["granted"] < served]

    with acquire("afterwards", 4):
        assert len(machine.records()) == len(list(machine.folder.glob("*.job"))) == 1


def test_background_jobs_that_are_stopped_and_killed_at_random(machine):
    """A share of the benchmark. How long a GPU may lie idle is a matter of speed, and is judged there."""
    script = Path(__file__).parents[2] / "benchmarks" / "lease_stress.py"
    sizes = "--jobs 24 --longest-job 0.4 --longest-stop 2 --most-idle 60"
    result = machine.run(sys.executable, script, *sizes.split())
    assert result.returncode == 0, result.stdout + result.stderr
    assert json.loads(result.stdout)["stops"] > 0
