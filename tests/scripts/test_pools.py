"""Each kind of pool runs the user's code on numweld, and its workers share the cores."""

import json

from scripts.running import on_test_device, run, write

from numweld import cgroups

WORK = """
    import pathlib, time
    import numpy as np

    TABLE = np.arange(1_000_000.0) * 2

    def work(k):
        time.sleep(0.3)  # until the pool has started all its workers
        total = float(np.sqrt(TABLE * TABLE).sum() * k)
        helpers = sum("numweld-helper" in x.read_text() for x in pathlib.Path("/proc/self/task").glob("*/comm"))
        return total, np.__name__, 1 + helpers
"""
POOLS = """
    import json, multiprocessing, sys
    from concurrent.futures import ProcessPoolExecutor
    import joblib
    from jobs import TABLE, work

    if __name__ == "__main__":
        TABLE.max()
        found, jobs = {}, range(1, 3)
        for method in ("fork", "spawn", "forkserver"):
            with multiprocessing.get_context(method).Pool(2) as pool:
                found[method] = pool.map(work, jobs, 1)
            pool.join()
        with ProcessPoolExecutor(2) as executor:
            found["futures"] = list(executor.map(work, jobs))
        found["joblib"] = joblib.Parallel(2)(map(joblib.delayed(work), jobs))
        print(json.dumps(found))
"""


def test_workers_get_right_values_and_a_share_of_the_cores(tmp_path):
    write(tmp_path, {"jobs.py": WORK, "pools.py": POOLS})
    done = run(tmp_path, "pools.py", env=on_test_device(tmp_path) | {"NUMWELD_THREADS": ""})
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert len(found) == 5
    for kind, results in found.items():
        assert [result[:2] for result in results] == [[999_999e6 * k, "numweld"] for k in (1, 2)], kind
        assert max(result[2] for result in results) <= max(1, cgroups.usable_cores() // 2), kind


def test_a_lone_worker_has_all_the_cores_and_the_variable_overrides_the_share(tmp_path):
    script = """
        import multiprocessing, sys
        from jobs import work
        with multiprocessing.get_context("fork").Pool(int(sys.argv[1])) as pool:
            print(pool.apply(work, (1,))[2])
    """
    write(tmp_path, {"jobs.py": WORK, "one.py": script})
    assert int(run(tmp_path, "one.py", "1", env={"NUMWELD_THREADS": ""}).stdout) >= min(2, cgroups.usable_cores())
    assert int(run(tmp_path, "one.py", "3", env={"NUMWELD_THREADS": "2"}).stdout) == 2


def test_joblib_sends_a_function_of_the_script_itself(tmp_path):
    script = """
        import joblib, numpy as np
        from numpy import linalg, r_
        def work(k): return np.__name__, float(linalg.norm(r_[0, np.ones(k * k)]))
        print(joblib.Parallel(2)(map(joblib.delayed(work), (2, 3))))
    """
    write(tmp_path, {"own.py": script})
    done = run(tmp_path, "own.py")
    assert done.stdout == "[('numweld', 2.0), ('numweld', 3.0)]\n", done.stderr
