import pytest

from numweld.errors import WheelError
from numweld.hardware.gpu_names import capability_of
from numweld.wheels.archs import Arch, parse_arch
from numweld.wheels.labels import Claims
from numweld.wheels.names import read_name

TAGS = "cp311-cp311-linux_x86_64"


@pytest.mark.parametrize(
    ("text", "version", "claims"),
    [
        ("1.0", "1.0", {}),
        ("1.0.post2", "1.0.post2", {}),
        ("1.0.post20250131", "1.0.post20250131", {}),
        ("1.0.post86", "1.0", {"archs": (Arch(86),)}),
        ("1.0.post231118", "1.0", {"torch": ("2.3.1",), "cuda": (11, 8)}),
        ("1.0.post80251124", "1.0", {"archs": (Arch(80),), "torch": ("2.5.1",), "cuda": (12, 4)}),
        ("1.0.post1202100128", "1.0", {"archs": (Arch(120),), "torch": ("2.10.0",), "cuda": (12, 8)}),
        ("1.0.postHopper260126", "1.0", {"archs": (Arch(90),), "torch": ("2.6.0",), "cuda": (12, 6)}),
        ("1.0+arch86+torch222+cuda118", "1.0", {"archs": (Arch(86),), "torch": ("2.2.2",), "cuda": (11, 8)}),
        ("1.0.post1+cu12torch2.10cxx11abiTRUE", "1.0.post1", {"cuda": (12,), "torch": ("2.10",), "cxx11abi": True}),
        ("1.0+cu118torch2.1cxx11abiFALSE", "1.0", {"cuda": (11, 8), "torch": ("2.1",), "cxx11abi": False}),
        ("1.0-1torch2120cu130sm90a", "1.0", {"torch": ("2.12.0",), "cuda": (13, 0), "archs": (Arch(90, "a"),)}),
        ("1.0-sm80_89", "1.0", {"archs": (Arch(80), Arch(89))}),
        ("1.0+12ab3efpt2.7.1cu126", "1.0", {"torch": ("2.7.1",), "cuda": (12, 6)}),
        ("1.0+cu126torch2.7gita1b2c3d", "1.0", {"torch": ("2.7",), "cuda": (12, 6)}),
        ("1.0+pt25cpu", "1.0", {"torch": ("2.5",), "backend": "cpu"}),
        ("1.0+rocm6.4", "1.0", {"backend": "rocm"}),
        ("1.0+pt210cu128", "1.0", {"torch": ("2.1.0", "2.10"), "cuda": (12, 8)}),
        ("1.0+cu13torch25.11", "1.0", {"torch": ("ngc25.11",), "cuda": (13,)}),
        ("1.0+cu.12.6.torch.2.9", "1.0", {"torch": ("2.9",), "cuda": (12, 6)}),
        ("1.0+gb10.cu131.20260102.1", "1.0", {"cuda": (13, 1)}),
        ("1.0+torch2.9.0andhigher.post4", "1.0", {"torch": ("2.9.0",), "torch_or_newer": True}),
        ("1.0+script22.prism80", "1.0", {}),
    ],
)
def test_claims_in_a_version(text, version, claims):
    name = read_name(f"My_Ext-{text}-{TAGS}.whl")
    assert (name.project, str(name.version), name.claims) == ("my-ext", version, Claims(**claims))
    assert [str(tag) for tag in name.tags] == [TAGS]


def test_words_after_the_tags_and_torch_itself():
    name = read_name("torch-2.7.1-cp312-cp312-manylinux_2_28_x86_64.manylinux_2_31_x86_64-cu118.whl")
    assert name.claims == Claims(cuda=(11, 8), torch=("2.7.1",))
    assert {tag.platform for tag in name.tags} == {"manylinux_2_28_x86_64", "manylinux_2_31_x86_64"}


@pytest.mark.parametrize("folder", ["py311_cu121_pyt241", "torch-2.4.1_cu121", "torch-2.4.1+cu121"])
def test_a_folder_speaks_only_where_the_name_is_silent(folder):
    assert read_name(f"ext-1.0-{TAGS}.whl", [folder]).claims == Claims(cuda=(12, 1), torch=("2.4.1",))
    assert read_name(f"ext-1.0+cu118-{TAGS}.whl", [folder]).claims == Claims(cuda=(11, 8), torch=("2.4.1",))


@pytest.mark.parametrize(
    "filename",
    ["ext-1.0.tar.gz", "ext.whl", f"../ext-1.0-{TAGS}.whl", f"ext-1.0+\x1b[2J-{TAGS}.whl", f"-e-1-{TAGS}.whl"],
)
def test_what_is_not_a_wheels_name(filename):
    assert read_name(filename) is None


@pytest.mark.parametrize(
    ("target", "gpu", "cubin", "ptx"),
    [
        ("80", (8, 0), True, True),
        ("80", (8, 9), True, True),
        ("89", (8, 0), False, False),
        ("75", (8, 0), False, True),
        ("90a", (9, 0), True, True),
        ("100a", (10, 3), False, False),
        ("100f", (10, 3), True, True),
        ("100f", (12, 0), False, False),
        ("80", (8, 7), False, True),
        ("87", (8, 9), False, True),
    ],
)
def test_which_code_runs_where(target, gpu, cubin, ptx):
    assert (parse_arch(target).cubin_runs_on(gpu), parse_arch(target).ptx_runs_on(gpu)) == (cubin, ptx)


def test_spellings_of_an_architecture():
    assert {parse_arch(text) for text in ("12.0", "120", "sm_120", " SM120")} == {Arch(120)}
    for text in ("", "8", "7.55", "750", "90x"):
        with pytest.raises(WheelError, match="not a GPU architecture"):
            parse_arch(text)


def test_gpu_names():
    names = {
        "Tesla T4": (7, 5),
        "l4": (8, 9),
        "NVIDIA A100-SXM4-40GB": (8, 0),
        "A10G": (8, 6),
        "Tesla P100-PCIE-16GB": (6, 0),
        "NVIDIA H100 80GB HBM3": (9, 0),
        "GeForce RTX 4070 Ti SUPER": (8, 9),
        "Quadro RTX 6000": (7, 5),
        "RTX 6000 Ada Generation": (8, 9),
        "RTX 6000": None,
        "A1000000": None,
    }
    assert {name: capability_of(name) for name in names} == names
