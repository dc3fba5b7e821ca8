"""Which modules make up the user's project, and how they change that."""

import pytest
from scripts.running import report, run, write

from numweld.errors import ScriptError
from numweld.scripts.project import find_project

WHICH = "import numpy\nwhich = numpy.__name__\n"
GO = """
    import importlib, pathlib, sys
    root = pathlib.Path(__file__).parents[1]
    sys.path += [str(root / "src"), str(root / "env/site-packages")]
    print(*[name for name in sys.argv[1:] if importlib.import_module(name).which == "numweld"])
"""
MODULES = ["mypkg", "mypkg.io", "library", "library.inner", "library_two"]


@pytest.fixture
def project(tmp_path):
    files = ["src/mypkg/__init__", "src/mypkg/io"]
    files += [f"env/site-packages/{name}" for name in ("library/__init__", "library/inner", "library_two")]
    write(tmp_path / "project", {"scripts/go.py": GO} | {f"{file}.py": WHICH for file in files})
    return tmp_path / "project"


def test_a_script_in_a_subfolder_and_what_the_profile_says_was_left(project):
    done = run(project, "--profile", "scripts/go.py", *MODULES)
    assert done.stdout == "mypkg mypkg.io\n"
    assert "Left on NumPy: library (2 modules), library_two.\n" in done.stderr


def test_the_file_and_the_flags_choose(project):
    table = '\ufeff[tool.numweld]\r\ninclude = ["library"]\r\nexclude = ["mypkg.io", "library.inner"]\r\n'
    write(project, {"pyproject.toml": table})
    done = run(project / "scripts", "--json", "go.py", *MODULES)
    assert done.stdout == "mypkg library\n"
    assert report(done)["left_alone"] == ["library.inner", "library_two", "mypkg.io"]
    flags = "--include", "library.inner", "--exclude", "mypkg", "--include", "absent"
    done = run(project / "scripts", *flags, "go.py", *MODULES)
    assert done.stdout == "library library.inner\n" and "'absent', but no such package" in done.stderr


def test_a_home_folder_is_no_project(project, monkeypatch):
    (project / ".git").mkdir()
    monkeypatch.chdir(project)
    assert find_project("scripts").root == str(project)
    monkeypatch.setenv("HOME", str(project))
    assert find_project("scripts").root == str(project / "scripts")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[tool.numweld\n", "cannot be read .*line 1"),
        ("[tool]\nnumweld = 1", "must be a table"),
        ("[tool.numweld]\nincludes = []", "has the key 'includes'"),
        ("[tool.numweld]\ninclude = 'mypkg'", "include must be a list"),
        ("[tool.numweld]\nexclude = ['src/mypkg']", "exclude takes a name as it is imported"),
    ],
)
def test_mistakes_in_the_file_are_named(tmp_path, text, said):
    write(tmp_path, {"pyproject.toml": text})
    with pytest.raises(ScriptError, match=f"pyproject.toml.*{said}"):
        find_project(str(tmp_path))


@pytest.mark.parametrize("data", [b"[project]\nname = {{ name }}", b"[project]\nauthors = [{name = 'Jos\xe9'}]"])
def test_a_broken_file_that_is_not_about_numweld_still_marks_the_project(tmp_path, data):
    (tmp_path / "pyproject.toml").write_bytes(data)
    write(tmp_path, {"scripts/go.py": ""})
    assert find_project(str(tmp_path / "scripts"))[1:] == (str(tmp_path), {})
