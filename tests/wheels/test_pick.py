import json

import pytest
from wheels.harness import A100, T4, wheels
from wheels.samples import NEW_ABI, PLATFORM, TAGS, extension, wheel


@pytest.fixture
def house(tmp_path):
    return tmp_path / "house"


def tiny_cuda_nn(folder, ptx):
    for suffix in ("75231121", "89231121", "75240121", "89240121", "75251124", "60260124", "75", "89"):
        arch = int(suffix[:2])
        wheel(folder, f"tinycudann-1.7.post{suffix}", {"_C.so": extension([arch], [arch] if ptx else [])}, "1.7")


def pick(folder, *machine, package="ext"):
    """The chosen wheel's name without its tags, or None, and standard error."""
    result = wheels("pick", package, "--from", folder, *machine)
    assert (result.exit_code == 0) == bool(result.stdout)
    return result.stdout.strip().removeprefix(f"{folder}/").removesuffix(f"-{TAGS}.whl") or None, result.stderr


@pytest.mark.parametrize(("gpu", "suffix"), [("T4", "75240121"), ("L4", "89240121")])
def test_each_gpu_gets_its_own_cubin(house, gpu, suffix):
    tiny_cuda_nn(house, ptx=True)
    chosen, notes = pick(house, "--gpu", gpu, *T4[2:], package="tinycudann")
    assert chosen == f"tinycudann-1.7.post{suffix}"
    assert "warning" not in notes
    assert "built for torch 2.3.1, not 2.4.0" in notes


@pytest.mark.parametrize("ptx", [True, False])
def test_an_a100_is_refused_sm_89_and_gets_sm_75_only_through_ptx(house, ptx):
    tiny_cuda_nn(house, ptx)
    chosen, notes = pick(house, *A100, package="tinycudann")
    assert f"post89240121-{TAGS}.whl: built for sm_89, which cannot run on an older GPU (8.0)" in notes
    if ptx:
        assert chosen == "tinycudann-1.7.post75240121"
        assert f"warning: {chosen}-{TAGS}.whl: has no cubin for 8.0" in notes
    else:
        assert chosen is None
        assert f"post75240121-{TAGS}.whl: has no kernel image for 8.0: its cubins are sm_75, and it has no PTX" in notes


def test_ptx_needs_a_driver_as_new_as_its_toolkit(house):
    wheel(house, "ext-1.0+cu124torch2.4", {"_C.so": extension([75], [75], ptx_version=(8, 4))})
    chosen, notes = pick(house, *A100)
    assert chosen is None
    assert "its PTX needs a driver for CUDA 12.4, not 12.1" in notes
    assert pick(house, *A100, "--driver", "12.4")[0] == "ext-1.0+cu124torch2.4"
    assert pick(house, *T4)[0] == "ext-1.0+cu124torch2.4"


def test_a_cubin_ranks_before_a_newer_version_and_then_the_newest_wins(house):
    for version, code in [("3.0", ([75], [75])), ("2.0", ([80],)), ("1.0", ([80],)), ("2.1rc1", ([80],))]:
        wheel(house, f"ext-{version}+cu121torch2.4", {"_C.so": extension(*code)})
    assert pick(house, *A100)[0] == "ext-2.0+cu121torch2.4"
    assert pick(house, *A100, package="Ext<2")[0] == "ext-1.0+cu121torch2.4"


@pytest.mark.parametrize(
    "stems",
    [
        ["ext-1.0-1", "ext-1.0-2"],
        ["ext-1.0", "ext-1.0-0"],
        ["ext-1.0-1", "ext-1.0-9", "ext-1.0-10"],
        ["ext-1.0+cu121-1a", "ext-1.0+cu121-1b"],
        ["ext-1.0-5", "ext-1.1-1"],
    ],
)
def test_the_higher_build_tag_of_a_version_wins(house, stems):
    for stem in stems:
        wheel(house, stem)
    assert pick(house, *T4)[0] == stems[-1]


def test_symbols_overrule_the_abi_in_a_name(house):
    wheel(house, "ext-1.0+cu12torch2.4cxx11abiFALSE", {"_C.so": extension([75], symbol=NEW_ABI)})
    wheel(house, "ext-1.0+cu12torch2.4cxx11abiTRUE", {"_C.so": extension([75])})
    chosen, notes = pick(house, *T4)
    assert chosen == "ext-1.0+cu12torch2.4cxx11abiTRUE"
    assert "wrong C++ ABI" in notes
    assert "its name says cxx11abi=True, but its symbols show cxx11abi=False" in notes


@pytest.mark.parametrize(("cuda", "fits"), [("12.4", False), ("12.6", True), ("12", False)])
def test_the_abi_of_torch_2_6_follows_its_cuda(house, cuda, fits):
    wheel(house, "ext-1.0+cu12torch2.6", {"_C.so": extension([75], symbol=NEW_ABI)})
    assert bool(pick(house, "--arch", "7.5", "--torch", "2.6.0", "--cuda", cuda)[0]) == fits


@pytest.mark.parametrize(
    ("stem", "doubt"), [("ext-1.0", "nothing says which torch"), ("ext-1.0+pt210", "could mean torch 2.1.0 or 2.10")]
)
def test_an_unsettled_torch_is_unknown_not_guessed(house, stem, doubt):
    machine = ("--gpu", "T4", "--torch", "2.1.0", "--cuda", "12.1")
    wheel(house, stem, {"_C.so": extension([75])})
    chosen, notes = pick(house, *machine)
    assert chosen is None
    assert doubt in notes
    assert pick(house, *machine, "--allow-unknown")[0] == stem
    wheel(house, stem, {"_C.so": extension([75])}, metadata="Requires-Dist: torch==2.1.0\n")
    assert pick(house, *machine)[0] == stem
    wheel(house, stem, {"_C.so": extension([75])}, metadata="Requires-Dist: torch==2.10.*\n")
    assert "requires torch==2.10.*, not 2.1.0" in pick(house, *machine, "--allow-unknown")[1]


def test_the_stable_abi_suits_a_newer_torch(house):
    tags = f"cp39-abi3-{PLATFORM}"
    wheel(house, "ext-2.0+cu121torch2.3", {"_C.so": extension([75])}, tags=tags)
    stable = wheel(house, "ext-1.0+cu121torch2.3", {"_C.so": extension([75], symbol="aoti_torch_get_dim")}, tags=tags)
    assert pick(house, *T4)[0] == stable.name
    files = {"_C.so": extension([75], symbol="aoti_torch_get_dim")}
    wheel(house, "ext-3.0", files, metadata="Requires-Dist: torch>=2.3\n")
    assert pick(house, *T4)[0] == "ext-3.0"


def test_versions_in_a_folders_name(house):
    for folder in ("py311_cu121_pyt231", "py311_cu121_pyt240", "py311_cu118_pyt240"):
        wheel(house / folder, "ext-1.0", {"_C.so": extension([75])})
    assert pick(house, *T4)[0] == "py311_cu121_pyt240/ext-1.0"


@pytest.mark.parametrize(
    ("stem", "options", "reason"),
    [
        ("ext-1.0+cu118torch2.4", {}, "built for CUDA 11.8, not 12.x"),
        ("ext-1.0+cu121torch2.4", {"files": {"_C.so": extension([75], cuda=11)}}, "was built with CUDA 11"),
        ("ext-1.0", {"files": {"_C.so": extension([75], cuda=13, symbol=None)}}, "needs a driver for CUDA 13 (580"),
        ("ext-1.0", {"files": {"_C.so": extension([75], cuda=11, symbol=None)}}, "loads the libraries of CUDA 11"),
        ("ext-1.0+pt24cpu", {}, "is a build for CPU"),
        ("ext-1.0+cu12torch24.08", {}, "built for torch ngc24.08"),
        ("ext-1.0", {"tags": "cp38-cp38-win_amd64"}, "built for cp38-cp38-win_amd64"),
        ("ext-1.0", {"metadata": "Requires-Python: <3.9\n"}, "needs Python <3.9"),
        ("ext-1.0+sm61", {}, "holds no PTX for 7.5"),
    ],
)
def test_reasons(house, stem, options, reason):
    wheel(house, stem, **options)
    chosen, notes = pick(house, *T4)
    assert chosen is None
    assert reason in notes


def test_a_damaged_wheel_is_an_error_not_a_reason_to_take_an_older_one(house):
    wheel(house, "ext-1.0")
    damaged = wheel(house, "ext-2.0")
    damaged.write_bytes(b"")
    chosen, notes = pick(house, *T4)
    assert (chosen, damaged.exists()) == (None, True)
    assert f"{damaged.name} is a damaged archive" in notes
    assert pick(house, *T4, package="ext==1.0")[0] == "ext-1.0"


def test_another_python(house):
    paths = {tag: wheel(house, "ext-1.0", tags=f"cp314-{tag}-{PLATFORM}") for tag in ("cp314", "cp314t")}
    for python, tag in (("3.14", "cp314"), ("3.14t", "cp314t")):
        assert wheels("pick", "ext", "--from", house, "--python", python).stdout == f"{paths[tag]}\n"


def test_without_a_gpu_only_a_cpu_build_fits(house, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    wheel(house, "ext-2.0+pt24cu121", {"_C.so": extension([75])})
    wheel(house, "ext-1.0+pt24cpu")
    chosen, notes = pick(house, "--torch", "2.4.0")
    assert chosen == "ext-1.0+pt24cpu"
    assert "needs an NVIDIA GPU" in notes


def test_json_reports_a_failure_too(house):
    tiny_cuda_nn(house, ptx=False)
    result = wheels("pick", "tinycudann", "--from", house, *A100, "--json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["chosen"], report["machine"]["capabilities"]) == (1, None, ["8.0"])
    assert [miss["runs"] for miss in report["misses"]] == ["no"] * 8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ext", "--gpu", "Voodoo"], "no GPU named 'Voodoo'"),
        (["ext", "--gpu", "T4", "--arch", "75"], "give one of them"),
        (["ext", "--cuda", "121"], "--cuda takes a CUDA version"),
        (["ext", "--torch", "new"], "--torch takes a version"),
        (["ext", "--python", "311"], "--python takes a version"),
        (["ext 1"], "expected a package"),
        (["e-x-t"], "no wheel of e-x-t; it has ext"),
        (["ext>1"], "its newest are 1.0"),
        (["ext", "--from", "nowhere"], "'nowhere' does not exist"),
        (["ext", "--from", "github:no-repo"], "expected github:owner/repo"),
    ],
)
def test_bad_input(house, arguments, message):
    wheel(house, "ext-1.0")
    result = wheels("pick", "--from", house, *arguments)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr
