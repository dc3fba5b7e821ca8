"""`numweld.lease`: the current device while it is held, and a share's limit."""

import json
import os

import pytest
from oracle import LARGE, run_python

import numweld as np
from numweld.hardware.gpus import has_real_gpu
from numweld.runtime import selection


def test_no_gpus_means_the_cpu():
    before = np.Device()
    with np.lease("reader", gpus=0) as held:
        assert held.devices == ["cpu"] and "no GPU" in held.reason
        assert np.ones(LARGE).device == "cpu"
    assert np.Device() == before


def test_named_leases_on_declared_gpus(tmp_path):
    if np.Device.list() != ["cpu"]:
        pytest.skip("declared GPUs that do not exist are tried only where there is no real one")
    (tmp_path / "gpus.json").write_text(
        json.dumps([{"uuid": f"GPU-{k}", "name": "H100", "memory": "80GB"} for k in "abc"])
    )
    code = """
        import numweld as np
        with np.lease("upscaler", gpus=2) as first, np.lease("tagger") as second:
            print(*first.devices, *second.devices, np.ones(70000).sum())
            try:
                np.lease("third")
            except RuntimeError as error:
                print("upscaler" in str(error) and "tagger" in str(error))
        print(*np.lease("third", gpus=3).devices)
    """
    printed = run_python(
        code, NUMWELD_INVENTORY=str(tmp_path / "gpus.json"), NUMWELD_LEASE_DIR=str(tmp_path / "leases")
    )
    assert printed.splitlines() == ["cuda:0 cuda:1 cuda:2 70000.0", "True", "cuda:0 cuda:1 cuda:2"]


def test_a_cell_that_is_run_again_holds_one_lease(tmp_path):
    if np.Device.list() != ["cpu"]:
        pytest.skip("declared GPUs that do not exist are tried only where there is no real one")
    (tmp_path / "gpus.json").write_text('[{"uuid": "GPU-a"}, {"uuid": "GPU-b"}]')
    code = """
        import numweld as np
        from IPython import InteractiveShell
        from numweld.leases.status import machine_status

        def cell(source):
            InteractiveShell.instance(user_ns=globals()).run_cell(source)
            print(*(holder["id"] for gpu in machine_status()["gpus"] for holder in gpu["holders"]), end="|")

        cell('held = np.lease("nb")')
        cell('held = np.lease("nb")')
        cell('held = np.lease("nb", gpus=2)')
        cell('try: held = np.lease("nb", gpus=-1)\\nexcept ValueError: pass')
        cell('held.release()')
        cell('with np.lease("nb") as a, np.lease("nb") as b: print(*a.devices, *b.devices, end="")')
        cell('both = [np.lease("w") for _ in range(2)]; print(*[x.devices[0] for x in both], end=" ")')
        for held in both: held.release()
        both = []
        for _ in range(2):
            held = np.lease("w")
            both.append(held)
        cell('pass')
        for held in both: held.release()
        held = np.lease("w")
        held = np.lease("w")
        cell('pass')
    """
    files = {"NUMWELD_INVENTORY": "gpus.json", "NUMWELD_LEASE_DIR": "leases", "IPYTHONDIR": "ipython"}
    printed = run_python(code, **{name: str(tmp_path / file) for name, file in files.items()})
    assert printed.strip() == "1|1|2 2|2 2||cuda:0 cuda:1|cuda:0 cuda:1 5 6|7 8|9|"


@pytest.mark.skipif("PYTEST_XDIST_WORKER" in os.environ, reason="other workers would be unleased users of the GPU")
def test_a_share_binds_the_pool(tmp_path):
    if not has_real_gpu():
        pytest.skip("needs a GPU")
    if any(not device.is_host for device in selection.opened()):
        pytest.skip("this process would be an unleased user of the GPU: run this test by itself")
    code = """
        import numweld as np
        with np.lease("small", memory="500MB") as held:
            x = np.ones(10**7)
            np.synchronize(x)
            try:
                np.synchronize(np.ones(10**8))
            except np.OutOfMemoryError as error:
                print("the limit is 500 MB" in str(error), x.sum(), x.device == held.devices[0])
        print(np.memory.stats().limit, np.memory.stats().cached)
    """
    assert run_python(code, NUMWELD_LEASE_DIR=str(tmp_path)).split() == ["True", "10000000.0", "True", "None", "0"]
