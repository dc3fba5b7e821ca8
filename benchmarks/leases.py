"""Times leases: taking one uncontended, and a waiter's delay after the holder is killed.

With `--real` it uses this machine's GPUs through NVML, and otherwise four declared ones. Either way the
lease folder is its own, so it disturbs nobody's queue.
"""

import argparse
import json
import logging
import os
import signal
import statistics
import tempfile
import threading
import time
from pathlib import Path

import timing

from numweld.hardware.gpus import has_real_gpu
from numweld.leases import acquire, memory_budget


def take_and_release() -> None:
    acquire("benchmark").release()


def delay_after_kill(waited: float) -> float:
    """From `kill -9` of the holder of every GPU to the grant of one that has been queued for `waited` seconds."""
    ready, tell = os.pipe()
    if (holder := os.fork()) == 0:
        try:
            while acquire("holder", fallback="cpu").reason is None:
                pass
            os.write(tell, b".")
            time.sleep(waited + 60)
        finally:
            os._exit(0)
    os.close(tell)
    os.read(ready, 1)
    os.close(ready)
    killed = []
    timer = threading.Timer(waited, lambda: (killed.append(time.perf_counter()), os.kill(holder, signal.SIGKILL)))
    timer.start()
    with acquire("waiter", wait=waited + 30):
        delay = time.perf_counter() - killed[0]
    timer.join()
    os.waitpid(holder, 0)
    return delay


def report(label: str, seconds: list[float]) -> None:
    print(f"{label:<48}{len(seconds):>6}{statistics.median(seconds) * 1e3:>12.3f}{max(seconds) * 1e3:>12.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--real", action="store_true", help="use this machine's GPUs")
    real = parser.parse_args().real
    logging.getLogger("numweld.leases").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as root:
        os.environ["NUMWELD_LEASE_DIR"] = f"{root}/leases"
        os.environ["NUMWELD_LIMITS"] = os.devnull
        if not real:
            inventory = Path(root, "inventory.json")
            inventory.write_text(json.dumps([{"uuid": f"GPU-{n}", "name": "H100", "memory": "80GB"} for n in "abcd"]))
            os.environ["NUMWELD_INVENTORY"] = str(inventory)
            os.environ.pop("CUDA_VISIBLE_DEVICES", None)
        (first,) = timing.seconds(take_and_release, 1)
        if real and not has_real_gpu():
            parser.error("--real needs an NVIDIA GPU")
        print(f"{'':<48}{'runs':>6}{'median ms':>12}{'worst ms':>12}")
        report("first lease and release of a process", [first])
        report("uncontended lease and release", timing.seconds(take_and_release, 1000))
        with acquire("benchmark", memory="1GB"):
            report("memory_budget", timing.seconds(lambda: memory_budget(0), 1000))
        report("kill -9 to the next grant, after a short wait", [delay_after_kill(0.1) for _ in range(10)])
        report("kill -9 to the next grant, after a long wait", [delay_after_kill(10.0)])


if __name__ == "__main__":
    main()
