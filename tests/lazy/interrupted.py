"""Interrupt a loop of in-place updates at random moments: `python interrupted.py KIND COUNT`. Prints the faults."""

import faulthandler
import itertools
import random
import signal
import sys

import numpy

import numweld as np

N = 400_000
UPDATES = [
    "x += 1; np.synchronize(x)",
    "x += 1",
    "x[...] = np.roll(x, 1) + 1; x.max()",
    "x[: N // 8] += 1; np.synchronize(x)",
    "x[x >= 0] += 1; x[7]",
    "x[:40000] = (x[:40000].reshape(200, 200) @ identity).ravel() + 1; x[7]",
    "x[7] += 1",
]
UPDATED = [N, N, N, N // 8, N, 40000, None]


def main(kind, count):
    faulthandler.dump_traceback_later(40 + count // 4, exit=True)  # a deadlock
    rng, faults, seen, armed = random.Random(0), [], [], []
    names = {"np": np, "N": N, "identity": np.array(numpy.eye(200))}

    def handler(number, frame):
        x = names["x"]
        if "read" in kind:  # as a checkpoint would
            seen.append(rng.choice([np.to_numpy, numpy.array, lambda x: numpy.asarray(x).copy(), lambda x: x + 0])(x))
        if "go on" in kind:
            return armed.clear()
        signal.default_int_handler(number, frame) if "interrupt" in kind else sys.exit()

    signal.signal(signal.SIGALRM, signal.default_int_handler if kind == "ctrl-c" else handler)
    for line, updated in itertools.islice(itertools.cycle(zip(UPDATES, UPDATED, strict=True)), count):
        names["x"], done, update = np.array(numpy.zeros(N)), 0, compile(line, "<update>", "exec")
        armed[:], seen[:] = [True], []
        try:
            signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-5, 4e-3))
            while armed:
                exec(update, names)
                done += 1
        except (KeyboardInterrupt, SystemExit):
            allowed = done, done + 1  # the statement that was cut short has happened wholly or not at all
        else:
            allowed = (done,)
        part = slice(7, 8) if updated is None else slice(updated)
        if not _is_whole(np.to_numpy(names["x"]), part, allowed):
            faults.append(f"{line}: wrong after {done} updates")
        if not all(_is_whole(np.to_numpy(copy), part, range(done + 2)) for copy in seen):
            faults.append(f"{line}: the handler saw a partial update")
    print(f"{count} interrupts, {len(faults)} faults", *faults[:10], sep="\n")


def _is_whole(values, part, allowed):
    level = values[part][0]
    return level in allowed and (values[part] == level).all() and values.sum() == level * values[part].size


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
