import pytest
from wheels.harness import serving


@pytest.fixture(autouse=True)
def _own_cache_and_no_credentials(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMWELD_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in ("GITHUB_TOKEN", "GH_TOKEN"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def server():
    with serving() as running:
        yield running
