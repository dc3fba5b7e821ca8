"""The public API has real types, and an editor completes `numweld.` as it does `numpy.`."""

import inspect
import re
import typing
from pathlib import Path

import numpy
import pytest
from numpy.typing import ArrayLike, DTypeLike, NDArray

import numweld

NAMES = ["Device", "Stream", "Event", "RawKernel", "fit_batch", "lease", "profile", "synchronize", "to_numpy"]
MODULES = ["memory", "tasks", "models", "cluster"]
PUBLIC_DUNDERS = {"__init__", "__new__", "__call__", "__enter__", "__exit__"}


def public_objects():
    yield from ((name, getattr(numweld, name)) for name in NAMES)
    yield "random.device_rng", numweld.random.device_rng
    yield "random.device_rng()", type(numweld.random.device_rng())
    for name in MODULES:
        module = getattr(numweld, name)
        yield from ((f"{name}.{each}", getattr(module, each)) for each in module.__all__)


def public_functions():
    """Functions, and the methods and properties of classes. Inherited built-in and generated ones are left out."""
    for name, found in public_objects():
        if not inspect.isclass(found):
            yield name, found
            continue
        for attribute in dir(found):
            member = inspect.getattr_static(found, attribute)
            function = getattr(member, "fget", None) or getattr(member, "__func__", member)
            is_public = not attribute.startswith("_") or attribute in PUBLIC_DUNDERS
            if is_public and inspect.isfunction(function) and function.__module__.startswith("numweld"):
                yield f"{name}.{attribute}", function


def has_any(annotation):
    """`Any` is allowed only inside NumPy's own types, as in `NDArray[Any]`."""
    if isinstance(annotation, str):
        return bool(re.search(r"(?<!NDArray\[)\bAny\b", annotation))
    if isinstance(annotation, list):  # a Callable's parameters
        return any(map(has_any, annotation))
    if getattr(typing.get_origin(annotation), "__module__", "").startswith("numpy"):
        return False
    parts = typing.get_args(annotation)
    for members in map(typing.get_args, (ArrayLike, DTypeLike)):  # A union that includes one of these is flattened.
        if all(member in parts for member in members):
            parts = [part for part in parts if part not in members]
    return annotation is typing.Any or any(map(has_any, parts))


def untyped_parts(function):
    signature = inspect.signature(function)
    parts = {name: each.annotation for name, each in signature.parameters.items() if name not in ("self", "cls")}
    parts["return"] = signature.return_annotation
    return [name for name, annotation in parts.items() if annotation is signature.empty or has_any(annotation)]


def test_public_signatures_have_real_types():
    functions = dict(public_functions())
    assert {"fit_batch", "Device.properties", "Stream.from_external", "tasks.Worker.call"} <= functions.keys()
    untyped = {
        name: parts
        for name, function in functions.items()
        for overload in (function, *typing.get_overloads(function))
        if (parts := untyped_parts(overload))
    }
    assert untyped == {}


def test_the_check_finds_any_and_missing_annotations():
    def sample(a, b: typing.Any, c: list[typing.Any] | None, d: "typing.Any", e: NDArray[typing.Any], f: ArrayLike): ...

    assert untyped_parts(sample) == ["a", "b", "c", "d", "return"]


def completions(expression):
    """What an editor offers after `expression.`, from the source alone."""
    jedi = pytest.importorskip("jedi")
    project = jedi.Project(Path(numweld.__file__).parents[1])
    script = jedi.Script(
        f"import numpy, numweld\n{expression}.", project=project, environment=jedi.InterpreterEnvironment()
    )
    return {completion.name for completion in script.complete()}


def test_an_editor_completes_numpys_names_and_ours():
    """A name that a new NumPy adds belongs in `_numpy_names.py`."""
    numpys = {name for name in numpy.__all__ if not re.fullmatch("_[a-z].*|in1d|trapz", name)}  # gone from later ones
    assert {*numpys, *numweld._OWN, *numweld._OWN_MODULES, "errors"} - completions("numweld") == set()


@pytest.mark.parametrize("name", ["linalg", "fft", "random"])
def test_an_editor_completes_numpys_submodules(name):
    """Jedi itself misses a few of NumPy's names, such as `linalg.vecdot`, so it is the oracle here."""
    names = set(getattr(numpy, name).__all__)
    expected = names & completions(f"numpy.{name}")
    assert len(expected) > 0.9 * len(names)
    assert expected - completions(f"numweld.{name}") == set()
