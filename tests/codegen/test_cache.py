"""The disk cache, mostly as whole processes see it."""

from pathlib import Path
from unittest import mock

from oracle import run_python

from numweld.codegen import cache

PROGRAM = """
    import numweld as np
    with np.profile() as profile:
        total = (np.arange(100_000) * 3 % 7).sum()
    print(profile.compiles, total)
"""


def _compiles(folder, **environment):
    count, total = run_python(PROGRAM, NUMWELD_CACHE_DIR=str(folder), **environment).split()
    assert int(total) == sum(k * 3 % 7 for k in range(100_000))
    return int(count)


def test_a_second_process_compiles_nothing_and_damage_is_mended(tmp_path):
    first = _compiles(tmp_path)
    assert first > 0 and _compiles(tmp_path) == 0
    entries = sorted((tmp_path / "kernels").iterdir())
    entries[0].write_bytes(entries[0].read_bytes()[:-9])
    entries[1].write_bytes(entries[0].read_bytes())
    assert _compiles(tmp_path) == 2 and _compiles(tmp_path) == 0


def test_the_size_cap(tmp_path):
    _compiles(tmp_path, NUMWELD_CACHE_SIZE="3kB")
    assert sum(path.stat().st_size for path in (tmp_path / "kernels").iterdir()) <= 3000


def test_a_folder_that_cannot_be_written_is_no_obstacle(tmp_path):
    (tmp_path / "file").touch()
    assert _compiles(tmp_path / "file") > 0


def test_few_writes_list_the_folder_and_it_still_keeps_to_its_cap(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMWELD_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("NUMWELD_CACHE_SIZE", "1MB")
    with mock.patch.object(Path, "glob", autospec=True, side_effect=Path.glob) as listing:
        for number in range(1500):
            cache.write("a compiler", str(number), bytes(1000))
    assert 40 < listing.call_count < 150
    assert 800_000 < sum(path.stat().st_size for path in (tmp_path / "kernels").iterdir()) <= 1_000_000
