import pytest
from leases.machine import Machine


@pytest.fixture
def machine(tmp_path, monkeypatch):
    with Machine(tmp_path, monkeypatch) as machine:
        machine.declare(4)
        yield machine
