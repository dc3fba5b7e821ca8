"""Time numweld beside its peers on plain NumPy programs, and check every result against NumPy's.

    python benchmarks/compare.py                      # the workloads, beside NumPy on the CPU or CuPy on a GPU
    python benchmarks/compare.py programs heat --peers numpy,jax,torch

Times are in ms, for inputs that `np.array(host)` has already put on the device. "cold" is a program's first run, in
a process whose disk caches began empty and which all the programs share (cold.py gives each its own); "warm" is the
median of the runs after it. A ratio is the peer's warm time over numweld's. The exit status is 1 if numweld failed or
gave a wrong answer.
"""

import gc
import json
import math
import shutil
import statistics
import sys
import tempfile
import traceback
from pathlib import Path

import click
import numpy
from answers import CORES, Case, prepare, relative_error
from catalogue import GROUPS, PROGRAMS, named
from peers import PEERS, empty_caches
from timing import timed
from workloads import CPU_SIZE, GPU_SIZE


def measure(peer, name, inputs, answers, repeats):
    program = PROGRAMS[name]
    step, is_numweld = peer.step(name, program.step), isinstance(peer, PEERS["numweld"])

    def fresh():
        state = [peer.array(host) for host in inputs]
        peer.wait(state)
        return state

    def run(state):
        for _ in range(program.steps):
            state = step(*state)
        peer.wait(state)
        return state

    def errors(state):
        for x, answer in zip(state, answers, strict=True):
            result = peer.to_numpy(x)
            yield math.inf if is_numweld and result.dtype != answer.dtype else relative_error(result, answer)

    times, found = [], []
    for turn in range(1 + repeats):
        state = fresh()
        result, seconds = timed(run, state)
        times.append(1e3 * seconds)
        if turn == repeats or (turn == 0 and is_numweld):  # Its warm runs may take other kernels than its first.
            found += errors(result)
        del state, result
    error = float(numpy.max(found))
    row = {"cold": times[0], "warm": statistics.median(times[1:]), "right": error <= program.rtol}
    row["error"] = error if math.isfinite(error) else None
    if is_numweld:
        state = fresh()
        with peer.np.profile() as seen:
            run(state)
        row |= {"kernels": seen.kernels, "library_calls": seen.library_calls, "fallbacks": seen.fallbacks}
        row["profile"] = seen.table()
    return row


def compare(case, peers, repeats):
    inputs, answers, rows = case.inputs(), case.answers(), {}
    for label, peer in peers.items():
        try:
            rows[label] = measure(peer, case.name, inputs, answers, repeats)
        except Exception as error:  # One library's failure must not cost the rest of a long run.
            if label == "numweld":
                traceback.print_exc()
            rows[label] = {"right": False, "failure": f"{type(error).__name__}: {error}".splitlines()[0][:200]}
        gc.collect()
        peer.release()
    for label, row in rows.items():
        if label != "numweld" and "warm" in row and rows["numweld"]["right"]:
            row["ratio"] = row["warm"] / rows["numweld"]["warm"]
    return rows


def line(name, rows):
    cells, notes = [f"{name:<20}"], []
    for label, row in rows.items():
        cells.append(f"{row['cold']:14.1f}{row['warm']:10.2f}" if "warm" in row else f"{'-':>14}{'-':>10}")
        if label == "numweld":
            cells += [f"{row.get(count, '-'):>8}" for count in ("kernels", "library_calls", "fallbacks")]
        else:
            cells.append(f"{row['ratio']:7.2f}x" if "ratio" in row else f"{'-':>8}")
        if not row["right"]:
            notes.append(f"  {label}: {row.get('failure') or 'WRONG, with a relative error of ' + str(row['error'])}")
    return "".join(cells + notes)


def heading(peers):
    ours = f"{'kernels':>8}{'library':>8}{'on host':>8}"
    cells = [
        f"{label + ' cold':>14}{'warm':>10}" + (ours if label == "numweld" else f"{'ratio':>8}") for label in peers
    ]
    return "".join([f"{'ms':<20}", *cells])


def summary(results, label):
    ratios = {name: rows[label]["ratio"] for name, rows in results.items() if "ratio" in rows[label]}
    mean = statistics.geometric_mean(ratios.values()) if ratios else None
    return {"geometric_mean": mean, "programs": len(ratios), "slower_on": [name for name in ratios if ratios[name] < 1]}


def _peer_names(context, parameter, text):
    names = text.split(",") if text else []
    if unknown := [name for name in names if name not in PEERS]:
        raise click.BadParameter(f"{unknown[0]!r} is not one of {', '.join(PEERS)}")
    return names


def _room_for(nbytes):
    """Memory, if it has room: a disk would take longer than the programs do."""
    return "/dev/shm" if Path("/dev/shm").is_dir() and shutil.disk_usage("/dev/shm").free > nbytes else None


@click.command(help=__doc__.replace("\n\n    ", "\n\n\b\n    "))
@click.argument("names", nargs=-1, type=click.Choice([*GROUPS, *PROGRAMS]), metavar="[GROUP|PROGRAM]...")
@click.option("--peers", "labels", callback=_peer_names, metavar="A,B", help="Of numpy, cupy, jax and torch.")
@click.option("--size", type=click.IntRange(min=2**12), help="Elements.  [default: 2**22, or 2**26 on a GPU]")
@click.option("--repeats", type=click.IntRange(min=1), default=5, show_default=True, help="Warm runs.")
@click.option("--answers", "kept", type=click.Path(file_okay=False), help="Keep NumPy's answers here for the next run.")
@click.option("--profile", "profiled", is_flag=True, help="Show numweld's profile of each program.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON at the end, and the table on standard error.")
@click.pass_context
def main(context, names, labels, size, repeats, kept, profiled, as_json):
    def say(text):
        click.echo(text, err=as_json)

    empty_caches(context.with_resource(tempfile.TemporaryDirectory()))
    import numweld

    device = numweld.Device()
    on_gpu = device.kind != "cpu"
    size = size or (GPU_SIZE if on_gpu else CPU_SIZE)
    names = named(names)
    try:
        peers = {label: PEERS[label](on_gpu) for label in ["numweld", *(labels or ["cupy" if on_gpu else "numpy"])]}
    except ImportError as error:
        raise click.ClickException(f"a peer is not installed: {error}") from None
    say(f"{device} ({device.properties['name']}), {CORES} cores, size {size}, {repeats} warm runs")
    folder = kept or context.with_resource(tempfile.TemporaryDirectory(dir=_room_for(40 * size * len(names))))
    cases = [Case(folder, name, size) for name in names]
    say(f"NumPy's answers took {timed(prepare, cases)[1]:.0f} s\n{heading(peers)}")
    for peer in peers.values():
        peer.start()
    results = {}
    for case in cases:
        results[case.name] = rows = compare(case, peers, repeats)
        say(line(case.name, rows))
        table = rows["numweld"].pop("profile", "")
        if profiled:
            say(table + "\n")
    summaries = {label: summary(results, label) for label in peers if label != "numweld"}
    for label, found in summaries.items():
        if found["programs"]:
            mean, slower = found["geometric_mean"], ", ".join(found["slower_on"]) or "none"
            say(f"over {label}: geometric mean {mean:.2f}x on {found['programs']}; slower on {slower}")
    if as_json:
        facts = {"version": 1, "device": device.properties["name"], "cores": CORES, "size": size, "repeats": repeats}
        click.echo(json.dumps(facts | {"programs": results, "peers": summaries}, indent=2))
    sys.exit(0 if all(rows["numweld"]["right"] for rows in results.values()) else 1)


if __name__ == "__main__":
    main()
