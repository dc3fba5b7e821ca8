import json
import random
import sys
import zipfile

import pytest
from wheels.harness import A100, T4, wheels
from wheels.samples import NEW_ABI, OLD_ABI, TAGS, elf, extension, fatbin, torch_files, wheel, write_files


def inspect(target, *machine):
    return json.loads(wheels("inspect", target, *machine, "--json").stdout)


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder of installed packages, ahead of any real torch."""
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    (tmp_path / "site").mkdir()
    monkeypatch.syspath_prepend(tmp_path / "site")
    return tmp_path / "site"


def test_the_report(tmp_path):
    path = wheel(tmp_path, "ext-1.0+torch2.4", {"_C.so": extension([86, 89], [89])})
    lines = wheels("inspect", path, *A100).stdout.splitlines()
    assert lines[1:5] == ["cubins   sm_86, sm_89", "PTX      sm_89", "CUDA     12", "C++ ABI  cxx11abi=False"]
    assert lines[6:] == [
        "runs     no",
        "  has no kernel image for 8.0: its cubins are sm_86, sm_89, and its PTX is for sm_89",
    ]


@pytest.mark.parametrize(
    ("files", "runs"),
    [
        ({"_75_C.so": [75], "_89_C.so": [89]}, "yes"),
        ({"attention.so": [89], "norm.so": [75]}, "unknown"),
        ({"_C.so": [89], "libs/libcublas-0a1b2c3d.so.12": [75, 89]}, "no"),
    ],
)
def test_several_binaries(tmp_path, files, runs):
    path = wheel(tmp_path, "ext-1.0+torch2.4", {name: extension(cubins) for name, cubins in files.items()})
    assert inspect(path, *T4)["runs"] == runs


@pytest.mark.parametrize(("cubins", "runs"), [([75, 75, 90], "yes"), ([75, 90, 90], "unknown")])
def test_modules_without_code_for_the_gpu(tmp_path, cubins, runs):
    code = b"".join(fatbin([number]) for number in cubins)
    report = inspect(wheel(tmp_path, "ext-1.0+cu121", {"_C.so": elf(code)}), *T4)
    assert report["runs"] == runs
    assert f"{cubins.count(90)} of the 3 kernel modules" in (report["reasons"] + report["warnings"])[0]


@pytest.mark.parametrize(
    ("major", "requirement", "runs"),
    [
        (13, "nvidia-cuda-runtime", "yes"),
        (13, "nvidia_cuda_runtime==13.0.96; platform_system == 'Linux'", "yes"),
        (13, "cuda-toolkit[cudart]>=13.0.2,<13.1", "yes"),
        (13, "nvidia-cuda-runtime; extra == 'cu13'", "no"),
        (13, "nvidia-cuda-runtime; platform_system == 'Windows'", "no"),
        (13, "nvidia-cuda-runtime; python_version < '3.11'", "no"),
        (13, "nvidia-cuda-runtime; os_name ~= 'posix'", "no"),
        (13, "cuda-toolkit[CUDART]~=13.0", "yes"),
        (13, "nvidia-cuda-runtime-cu12", "no"),
        (13, "cuda-toolkit[cudart]==12.*", "no"),
        (13, "cuda-toolkit==13.*", "no"),
        (11, "nvidia-cuda-runtime-cu11", "yes"),
        (11, "cuda-toolkit[all]<12", "yes"),
        (11, "cuda-toolkit[all]>=11", "no"),
    ],
)
def test_a_runtime_counts_only_if_a_plain_install_brings_its_major(tmp_path, major, requirement, runs):
    files = {"_C.so": extension([75], cuda=major, symbol=None)}
    path = wheel(tmp_path, "ext-1.0", files, metadata=f"Requires-Dist: {requirement}\n")
    assert inspect(path, "--gpu", "T4", "--cuda", "12.4", "--driver", "13.0")["runs"] == runs


@pytest.mark.parametrize(
    ("bundled", "runs"), [(["cudart", "cublas"], "yes"), (["cudart"], "unknown"), ([], "no")], ids=str
)
def test_each_cuda_library_must_come_along(tmp_path, bundled, runs):
    files = {f"libs/lib{name}-0a1b2c3d.so.13": elf() for name in bundled}
    files["_C.so"] = elf(fatbin([75]), ["libcudart-0a1b2c3d.so.13", "libcublas-0a1b2c3d.so.13"])
    assert inspect(wheel(tmp_path, "ext-1.0", files), "--gpu", "T4", "--cuda", "12.4", "--driver", "13")["runs"] == runs


def test_a_cubin_that_does_not_decompress_is_damage(tmp_path):
    code = bytearray(fatbin([75]))
    code[16 + 16], code[16 + 41], code[16 + 56] = 8, 0x80, 99  # its entry's packed size, zstd flag and full size
    result = wheels("inspect", wheel(tmp_path, "ext-1.0", {"_C.so": elf(bytes(code))}), *T4)
    assert result.exit_code == 1 and "is damaged: a cubin cannot be decompressed" in result.stderr


def test_loose_gpu_files_are_unknown(tmp_path):
    assert inspect(wheel(tmp_path, "ext-1.0", {"a.cubin": b"\x7fELF"}), *T4)["runs"] == "unknown"


@pytest.mark.parametrize(
    ("torch", "runs", "text"),
    [
        ({}, "yes", "the installed torch has all 1 symbols"),
        ({"exports": ["_ZN3c105OtherESs"]}, "no", f"lacks 1 of its imports, such as {OLD_ABI}"),
        ({"exports": [NEW_ABI]}, "no", "wrong C++ ABI"),
        ({"version": "2.4.0+cpu", "cuda": None}, "no", "needs torch with CUDA"),
        ({"version": "2.4.0+cu118", "cuda": "11.8"}, "no", "was built with CUDA 12, and torch with CUDA 11.8"),
    ],
)
def test_an_installed_package_is_held_against_the_installed_torch(tmp_path, site, torch, runs, text):
    write_files(site / "torch", {"__init__.py": "raise SystemExit('imported')", **torch_files(**torch)})
    zipfile.ZipFile(wheel(tmp_path, "my_ext-1.0", {"_C.so": extension([75])})).extractall(site)
    report = inspect("My-Ext", "--gpu", "T4")
    assert (report["cubins"], report["runs"]) == (["sm_75"], runs)
    assert text in " ".join(report["reasons"] + report["warnings"])


def test_what_is_not_there():
    assert "neither a wheel file nor an installed package" in wheels("inspect", "no-such-package").stderr
    assert "No such file" in wheels("inspect", "no-1.0-py3-none-any.whl").stderr


def cut(path):
    path.write_bytes(path.read_bytes()[:-40])


def flipped(path):
    path.write_bytes(path.read_bytes().replace(b"VARIANT", b"variant"))


def added(name, data):
    def add(path):
        with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr(name, data())

    return add


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (cut, "is a damaged archive"),
        (flipped, "Bad CRC-32"),
        (added("zeros", lambda: bytes(101 * 10**6)), "is oversized"),
        (added("../outside.py", lambda: ""), "is unsafe"),
        (added("other-1.dist-info/METADATA", lambda: ""), "one .dist-info folder"),
        (added("cut.so", lambda: extension([75])[:-100]), f"cut.so in ext-1.0-{TAGS}.whl is damaged"),
        (added("\x1b[2Jlong.so", lambda: elf(fatbin([75])[:-8])), r"\x1b[2Jlong.so in ext"),
    ],
)
def test_damage_is_named(tmp_path, damage, message):
    path = wheel(tmp_path, "ext-1.0")
    damage(path)
    result = wheels("inspect", path, *T4)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr


def test_random_damage_gives_a_report_or_an_error_and_never_a_traceback(tmp_path):
    generator, codes = random.Random(0), set()
    for _ in range(150):
        binary = bytearray(extension([75, 80], [80]))
        for _ in range(4):
            binary[generator.randrange(4, len(binary))] = generator.choice([0, 1, 2, 8, 127, 255])
        codes.add(wheels("inspect", wheel(tmp_path, "ext-1.0", {"_C.so": bytes(binary)}), *T4).exit_code)
    assert codes == {0, 1}
