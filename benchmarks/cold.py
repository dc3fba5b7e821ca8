"""Time each program's first run, in a process of its own whose caches are empty, beside a peer's first run.

    python benchmarks/cold.py [GROUP|PROGRAM]...

Each process has loaded its library, its compiler, BLAS and FFT before the clock starts. They are timed one at a time.
"""

import multiprocessing
import sys
import tempfile

import click
from answers import Case, prepare, relative_error
from catalogue import GROUPS, PROGRAMS, named
from peers import PEERS, empty_caches
from timing import timed
from workloads import CPU_SIZE, GPU_SIZE

TOGETHER = 14  # processes that start side by side, since starting takes far longer than running


def first_run(label, on_gpu, case, started, turn, found):
    """Put the milliseconds in `found`, unless the answer is wrong."""

    def run():
        nonlocal state
        for _ in range(program.steps):
            state = step(*state)

    with tempfile.TemporaryDirectory() as folder:
        try:
            empty_caches(folder)
            peer, program = PEERS[label](on_gpu), PROGRAMS[case.name]
            peer.start()
            step, state = peer.step(case.name, program.step), [peer.array(host) for host in case.inputs()]
            peer.wait(state)
        finally:
            started.wait()
        with turn:
            _, seconds = timed(run, wait=lambda _: peer.wait(state))
            peer.release()
        started.wait()
        pairs = zip(state, case.answers(), strict=True)
        if all(relative_error(peer.to_numpy(x), answer) <= program.rtol for x, answer in pairs):
            found.value = 1e3 * seconds


def first_runs(runs, on_gpu):
    context = multiprocessing.get_context("spawn")
    started, turn = context.Barrier(len(runs), timeout=600), context.Lock()
    found = [context.Value("d", float("nan")) for _ in runs]
    processes = [
        context.Process(target=first_run, args=(label, on_gpu, case, started, turn, value))
        for (case, label), value in zip(runs, found, strict=True)
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
        if process.exitcode:
            started.abort()
    return [value.value for value in found]


@click.command(help=__doc__.replace("\n\n    ", "\n\n\b\n    "))
@click.argument("names", nargs=-1, type=click.Choice([*GROUPS, *PROGRAMS]), metavar="[GROUP|PROGRAM]...")
@click.option("--peer", type=click.Choice(list(PEERS)), help="[default: numpy, or cupy on a GPU]")
@click.option("--answers", "kept", type=click.Path(file_okay=False), help="Keep NumPy's answers here for the next run.")
@click.pass_context
def main(context, names, peer, kept):
    import numweld

    on_gpu = numweld.Device().kind != "cpu"
    peer, folder = peer or ("cupy" if on_gpu else "numpy"), kept or context.with_resource(tempfile.TemporaryDirectory())
    cases = [Case(folder, name, GPU_SIZE if on_gpu else CPU_SIZE) for name in named(names)]
    prepare(cases)
    click.echo(f"{'first run, ms':20}{'numweld':>10}{peer:>10}{'ratio':>9}")
    each, all_right = TOGETHER // 2 if on_gpu else 1, True
    for start in range(0, len(cases), each):
        some = cases[start : start + each]
        times = first_runs([(case, label) for case in some for label in ("numweld", peer)], on_gpu)
        for case, ours, theirs in zip(some, times[::2], times[1::2], strict=True):
            click.echo(f"{case.name:20}{ours:10.0f}{theirs:10.0f}{theirs / ours:8.2f}x")
            all_right &= ours > 0
    sys.exit(0 if all_right else "numweld failed or was wrong where its time is nan")


if __name__ == "__main__":
    main()
