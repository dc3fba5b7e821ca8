import pytest
from leases.machine import Machine

from numweld.tasks import Worker


@pytest.fixture(scope="module")
def worker():
    with Worker("vision", gpus=0) as worker:
        yield worker


@pytest.fixture
def machine(tmp_path, monkeypatch):
    with Machine(tmp_path, monkeypatch) as machine:
        machine.declare(2)
        yield machine
