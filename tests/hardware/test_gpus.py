"""Inventories, `CUDA_VISIBLE_DEVICES`, and NVML through its real bindings over a simulated driver."""

import json

import pytest
from leases.machine import ActorError, Machine

from numweld.errors import SettingError
from numweld.hardware.gpus import Gpu, all_gpus, visible_gpus

UUIDS = ["GPU-aa11-0", "GPU-aa22-0", "GPU-bb33-0"]
GB = 10**9


@pytest.fixture
def machine(tmp_path, monkeypatch):
    with Machine(tmp_path, monkeypatch) as machine:
        yield machine


@pytest.fixture
def declare(machine, monkeypatch):
    def write(document):
        path = machine.root / "declared.json"
        path.write_text(document if isinstance(document, str) else json.dumps(document))
        monkeypatch.setenv("NUMWELD_INVENTORY", str(path))

    return write


def test_an_inventory_is_a_plain_list_or_carries_a_version(declare):
    entries = [{"uuid": "GPU-a", "name": "H100", "memory": "80GB", "capability": "9.0"}, {"uuid": "GPU-b"}]
    expected = [Gpu(0, "GPU-a", "H100", 80 * GB, (9, 0)), Gpu(1, "GPU-b", "unknown", None, None)]
    for document in (entries, {"version": 1, "gpus": entries}):
        declare(document)
        assert all_gpus() == visible_gpus() == expected


@pytest.mark.parametrize(
    ("document", "complaint"),
    [
        ("[{", "is not JSON"),
        pytest.param("[" * 100_000, "is not (valid|JSON)", id="deep"),
        ({"uuid": "GPU-a"}, "expected a list"),
        ({"version": 2, "gpus": []}, "version 2"),
        (["GPU-a"], "entry 0 is 'GPU-a'"),
        ([{"name": "H100"}], "needs a uuid"),
        ([{"uuid": "GPU-a,1"}], "needs a uuid"),
        ([{"uuid": "GPU-a", "memroy": "1GB"}], "unknown key 'memroy'"),
        ([{"uuid": "GPU-a", "memory": "lots"}], "the memory of GPU-a"),
        ([{"uuid": "GPU-a", "name": "\x1b[2J"}], "printable"),
        ([{"uuid": "GPU-a", "capability": "hopper"}], "capability of GPU-a"),
        ([{"uuid": "GPU-a"}, {"uuid": "GPU-a"}], "listed twice"),
    ],
)
def test_a_bad_inventory_names_its_fault(declare, document, complaint):
    declare(document)
    with pytest.raises(SettingError, match=f"NUMWELD_INVENTORY=.*declared.json.*{complaint}"):
        all_gpus()


def test_a_missing_inventory_is_an_error(machine, monkeypatch):
    monkeypatch.setenv("NUMWELD_INVENTORY", str(machine.root / "absent.json"))
    with pytest.raises(SettingError, match="cannot be read: No such file"):
        all_gpus()


@pytest.mark.parametrize(
    ("text", "indices"),
    [
        ("", []),
        ("2,0", [2, 0]),
        (" 1 , 2,", [1, 2]),
        ("0,2,-1,1", [0, 2]),
        ("1,7,0", [1]),
        ("-1", []),
        ("NoDevFiles", []),
        ("1gpu,+02", [1, 2]),
        ("0,1,0", []),
        ("GPU-bb33-0,GPU-aa11-0", [2, 0]),
        ("GPU-b,GPU-aa2", [2, 1]),
        ("GPU-b,GPU-aa,0", [2]),
        ("GPU-cc", []),
    ],
)
def test_each_spelling_of_cuda_visible_devices(declare, monkeypatch, text, indices):
    declare([{"uuid": uuid} for uuid in UUIDS])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", text)
    assert [gpu.index for gpu in visible_gpus()] == indices
    assert len(all_gpus()) == 3


def test_a_driver_that_is_not_loaded_means_no_gpu(machine):
    machine.simulate()
    found = machine.actor()("gpus.all_gpus(), gpus.visible_gpus(), gpus.has_real_gpu(), gpus.driver()")
    assert found == [[], [], False, None]


def test_nvml_is_read_without_loading_cuda(machine):
    machine.simulate(f"gpu GPU-a H100 {80 * GB}", "gpu GPU-b H100 0")
    actor = machine.actor()
    assert actor("gpus.visible_gpus()") == [
        {"index": 0, "uuid": "GPU-a", "name": "H100", "memory": 80 * GB, "capability": [9, 0]},
        {"index": 1, "uuid": "GPU-b", "name": "H100", "memory": None, "capability": [9, 0]},
    ]
    assert actor("gpus.driver()") == {"version": "570.86.10", "cuda": [12, 8]}
    assert actor("gpus.has_real_gpu()")
    assert actor("acquire('job').release()\n'libcuda' in open('/proc/self/maps').read()") is False
    assert not actor("os.environ['CUDA_VISIBLE_DEVICES'] = ''\ngpus.has_real_gpu()")


def test_a_subset_keeps_the_real_indices(machine, declare):
    machine.simulate(*(f"gpu {uuid} H100 {80 * GB}" for uuid in UUIDS))
    declare([{"uuid": UUIDS[2], "memory": "60GB"}])
    actor = machine.actor()
    assert actor("[(gpu.index, gpu.name, gpu.memory) for gpu in gpus.all_gpus()]") == [[2, "H100", 60 * GB]]
    assert actor("[gpu.uuid for gpu in gpus.visible_gpus()]") == UUIDS
    assert actor("with acquire('job') as held: pass\nheld") == ["cuda:2"]
    assert actor("acquire_for_command('job').child_environment()")["CUDA_VISIBLE_DEVICES"] == "2"


def test_a_card_that_is_not_offered_never_stands_in_for_one_that_is_absent(machine, declare):
    machine.simulate(f"gpu GPU-a H100 {80 * GB}")
    declare([{"uuid": "GPU-01234567-89ab-cdef-0123-456789abcdef"}])
    assert machine.actor()("acquire('job')") == ["cpu"]


def test_unlike_cards_are_numbered_as_cuda_numbers_them(machine):
    slow, fast = "GPU-" + "1a" * 16, "GPU-" + "2b" * 16
    cards = f"gpu {slow} T4 {16 * GB}", f"gpu {fast} H100 {80 * GB}"
    machine.simulate(*cards)
    actor, names = machine.actor(), "[gpu.name for gpu in gpus.visible_gpus()]"
    with pytest.raises(ActorError, match="set CUDA_DEVICE_ORDER=PCI_BUS_ID"):
        actor(names)
    machine.simulate(*cards, f"cuda {fast} - 0", f"cuda {slow} - 0")
    assert actor(names) == ["H100", "T4"]
    assert actor(f"os.environ['CUDA_VISIBLE_DEVICES'] = '0'\n{names}") == ["H100"]
    assert actor("acquire_for_command('job').child_environment()")["CUDA_VISIBLE_DEVICES"] == "1"
    assert actor(f"os.environ['CUDA_DEVICE_ORDER'] = 'PCI_BUS_ID'\n{names}") == ["T4"]


def test_mig_instances_stand_for_their_card_and_go_by_uuid(machine):
    machine.simulate(f"gpu GPU-a H100 {80 * GB}", f"mig MIG-x 3g {40 * GB}", f"mig MIG-y 2g {20 * GB}")
    actor = machine.actor()
    assert actor("[(gpu.index, gpu.uuid) for gpu in gpus.all_gpus()]") == [[0, "MIG-x"], [0, "MIG-y"]]
    assert actor("[gpu.uuid for gpu in gpus.visible_gpus()]") == ["MIG-x"]
    shown = "acquire_for_command('job').child_environment()['CUDA_VISIBLE_DEVICES']"
    assert [actor(shown), actor(shown)] == ["MIG-x", "MIG-y"]
    assert actor("[gpu['load'] for gpu in machine_status()['gpus']]") == [None, None]
