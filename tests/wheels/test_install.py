import json
import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from wheels.harness import Environment, serving, wheels
from wheels.samples import TAGS, extension, torch_files, wheel

VARIANT = ("-c", "import tinycudann; print(tinycudann.VARIANT)")


def with_torch(environment, tmp_path):
    zipfile.ZipFile(wheel(tmp_path / "torch", "torch-2.4.0+cu121", torch_files())).extractall(environment.packages)
    return environment


@pytest.fixture
def environment(tmp_path):
    return with_torch(Environment(tmp_path / "env"), tmp_path)


@pytest.fixture
def house(tmp_path):
    for arch in (75, 89):
        files = {f"_{arch}_C.so": extension([arch])}
        wheel(tmp_path / "house", f"tinycudann-1.7.post{arch}240121", files, "1.7", "Requires-Dist: torch\n")
    return tmp_path / "house"


def test_a_renamed_wheel_replaces_the_wrong_variant(environment, house):
    torch = environment.files()
    for gpu, arch in (("T4", 75), ("L4", 89)):
        result = environment.wheels("install", "tinycudann", "--from", house, "--gpu", gpu)
        assert result.stdout == f"installed tinycudann-1.7.post{arch}240121-{TAGS}.whl\n", result.stderr
        assert environment.run(*VARIANT).stdout == f"tinycudann-1.7.post{arch}240121\n"
    assert [path.name for path in environment.packages.glob("tinycudann/*.so")] == ["_89_C.so"]
    assert torch.items() <= environment.files().items()
    report = json.loads(environment.wheels("inspect", "tinycudann", "--gpu", "L4", "--torch", "2.5.1", "--json").stdout)
    assert (report["cubins"], report["reasons"]) == (["sm_89"], ["built for torch 2.4.0, not 2.5.1"])


def test_uv_installs_where_there_is_no_pip(tmp_path, house):
    search = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    if shutil.which("uv", path=search) is None:
        pytest.skip("needs uv")
    environment = with_torch(Environment(tmp_path / "env"), tmp_path)
    (environment.packages / "no_pip.pth").write_text("import sys; sys.modules['pip'] = None\n")
    result = environment.wheels("install", "tinycudann", "--from", house, "--gpu", "T4", PATH=search)
    assert environment.run(*VARIANT).stdout == "tinycudann-1.7.post75240121\n", result.stderr
    assert (environment.packages / "tinycudann-1.7.dist-info" / "INSTALLER").read_text().strip() == "uv"


def test_a_failure_leaves_the_environment_as_it_was(environment, house, server):
    good, other = sorted(house.iterdir())
    zipfile.ZipFile(other).extractall(environment.packages)
    before, body = environment.files(), good.read_bytes()
    for reply, gpu, message in [
        ((200, {"Content-Length": len(body)}, body[:300]), "T4", "was cut"),
        (body.replace(b"VARIANT", b"variant"), "T4", "damaged archive"),
        (body, "H100", "has no kernel image for 9.0"),
    ]:
        server.routes[f"/{good.name}"] = reply
        result = environment.wheels("install", "tinycudann", "--from", f"{server.url}/{good.name}", "--gpu", gpu)
        assert (result.returncode, environment.files()) == (1, before)
        assert message in result.stderr


def test_dependencies_come_too_but_never_at_torchs_cost(environment, tmp_path):
    links = tmp_path / "links"
    wheel(links, "torch-2.9.0")
    wheel(links, "modest-1.0", metadata="Requires-Dist: torch\n")
    wheel(links, "greedy-1.0", metadata="Requires-Dist: torch>=2.9\n")
    before = environment.files()

    def install(dependency):
        requires = f"Requires-Dist: {dependency}\nRequires-Dist: absent; extra == 'more'\n"
        path = wheel(tmp_path, "ext-1.0", metadata=requires)
        return environment.wheels("install", "ext", "--from", path, PIP_FIND_LINKS=str(links))

    assert "its dependencies could not be" in install("greedy").stderr
    assert environment.files() == before
    assert install("modest").returncode == 0
    assert environment.run("-c", "import ext, modest").returncode == 0
    assert before.items() <= environment.files().items()


def test_pip_uses_the_index_and_its_hashes(environment, tmp_path):
    house = tmp_path / "house"
    path = wheel(house / "a b", "my_ext-1.0+cu121.sm75", metadata="Requires-Python: >=3.9\n")
    assert wheels("index", house).exit_code == 0
    pip = ("-m", "pip", "download", "--no-cache-dir", "--disable-pip-version-check", "my.ext", "--dest")
    assert environment.run(*pip, tmp_path / "one", "--find-links", house / "index.html").returncode == 0
    with serving(house) as server:
        route = f"/a%20b/{path.name.replace('+', '%2B')}"
        server.routes[route] = path.read_bytes()
        index = ("--index-url", f"{server.url}/simple")
        assert environment.run(*pip, tmp_path / "two", *index, PIP_NO_INDEX="0").returncode == 0
        server.routes[route] = path.read_bytes().replace(b"VARIANT", b"variant")
        assert "DO NOT MATCH THE HASHES" in environment.run(*pip, tmp_path / "bad", *index, PIP_NO_INDEX="0").stderr
    assert {(tmp_path / name / path.name).read_bytes() for name in ("one", "two")} == {path.read_bytes()}
