"""Imports the engines that a cluster runs on, naming the install command when one is missing."""

import importlib
from typing import Any

from numweld.errors import ClusterError


def mpi() -> Any:
    """`mpi4py.MPI`. Importing it starts MPI."""
    try:
        return importlib.import_module("mpi4py.MPI")
    except (ImportError, RuntimeError) as error:  # mpi4py raises the second when it finds no MPI library
        cause = str(error).partition("\n")[0]
        raise ClusterError(
            f'A Communicator needs mpi4py and an MPI library ({cause}): pip install "numweld[mpich]" brings both, '
            'and pip install "numweld[mpi]" uses the machine\'s own MPI.'
        ) from error


def dask(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ClusterError(f'Dask is missing ({error}): pip install "numweld[dask]"') from error
