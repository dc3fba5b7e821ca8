from wheels.harness import wheels
from wheels.samples import wheel


def test_an_index_follows_its_folder(tmp_path):
    old, kept = wheel(tmp_path, "old-1.0"), wheel(tmp_path, "kept-1.0")
    wheels("index", tmp_path)
    assert (tmp_path / "simple" / "old").is_dir()
    old.unlink()
    wheels("index", tmp_path)
    assert sorted(path.name for path in (tmp_path / "simple").iterdir()) == ["index.html", "kept"]
    for source in ("simple", "index.html"):
        assert wheels("pick", "kept", "--from", tmp_path / source).stdout == f"{kept}\n"


def test_names_stay_text_and_renamed_wheels_are_pointed_out(tmp_path):
    wheel(tmp_path, "ext-1.0").rename(tmp_path / '"><script>.whl')
    wheel(tmp_path, "ext-1.0.post75", version="1.0")
    assert wheels("index", tmp_path).stderr.count("pip will refuse it") == 2
    assert "<script>" not in (tmp_path / "index.html").read_text()


def test_nothing_is_written_over_a_page_of_the_users_or_beside_a_damaged_wheel(tmp_path):
    assert "holds no wheels" in wheels("index", tmp_path).stderr
    path = wheel(tmp_path, "ext-1.0")
    (tmp_path / "index.html").write_text("mine")
    assert "would be lost" in wheels("index", tmp_path).stderr
    assert (tmp_path / "index.html").read_text() == "mine"
    (tmp_path / "index.html").unlink()
    path.write_bytes(path.read_bytes().replace(b"VARIANT", b"variant"))
    assert "damaged" in wheels("index", tmp_path).stderr
    assert list(tmp_path.iterdir()) == [path]
