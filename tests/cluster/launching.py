"""Start real MPI ranks that open no port: MPICH's forking launcher, and shared memory between them."""

import importlib.metadata
import os
import subprocess
import sys
from pathlib import Path

import pytest

LOCAL_ONLY = {"UCX_TLS": "self,sm", "FI_PROVIDER": "shm", "NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}


def _mpich():
    """The folder that holds the `bin` and `lib` of the mpich wheel."""
    try:
        importlib.metadata.distribution("mpi4py")
        site = Path(importlib.metadata.distribution("mpich").locate_file(""))
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("needs the mpich extra")
    return next(folder for folder in (site, *site.parents) if (folder / "bin" / "mpiexec.gforker").exists())


def launch(ranks, *arguments, **variables):
    """Python with these arguments on so many ranks; with none, outside mpiexec."""
    mpich = _mpich()
    environment = os.environ | LOCAL_ONLY | {"MPI4PY_LIBMPI": str(mpich / "lib" / "libmpi.so.12")}
    if ranks > 1 and environment.get("NUMWELD_DEVICE") == "cuda":
        environment["NUMWELD_DEVICE"] = "auto"  # a rank that finds no GPU free takes the CPU
    launcher = [mpich / "bin" / "mpiexec.gforker", "-n", str(ranks)] if ranks else []
    return subprocess.run(
        [*launcher, sys.executable, *arguments],
        env=environment | {"MPIEXEC_TIMEOUT": "100", "OPENBLAS_NUM_THREADS": "1"} | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
    )
