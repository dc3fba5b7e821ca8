"""The ways from a loop's frame to the values that it reads and never assigns. They are followed at each entry."""

import inspect
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType, WrapperDescriptorType
from typing import Any, NamedTuple

from numweld.loops.frames import UNBOUND, Frame, contents

# A variable's name and then steps, each a kind and a name: `self.dt` is ("self", ("attribute", "dt")).
Reference = tuple[Any, ...]


class Alias(NamedTuple):
    """A reference that leads to a variable which the loop assigns, as when a called function reads a global."""

    name: str


def follow(reference: Reference, frame: Frame, found: dict[Reference, Any]) -> Any:
    """The value, an `Alias` or UNBOUND. No code of the user's is run. `found` has those of the shorter references."""
    if len(reference) == 1:
        return frame.read(reference[0])
    parent, (kind, name) = found[reference[:-1]], reference[-1]
    if kind == "member":  # of a method or a generator, whose type is known
        return getattr(parent, name)
    if kind == "default":
        return _default(parent, name)
    if kind == "global" and name in (free := parent.__code__.co_freevars):
        cell = parent.__closure__[free.index(name)]
        return Alias(name) if name in frame.assigned and frame.cells.get(name) is cell else contents(cell)
    if name in frame.assigned and name not in frame.locals and name not in frame.cells:
        space = parent.__globals__ if kind == "global" else vars(parent) if type(parent) is ModuleType else parent
        if space is frame.globals:
            return Alias(name)
    if kind == "attribute":
        return _attribute(parent, name)
    if kind == "item":
        return parent.get(name, UNBOUND)
    value = parent.__globals__.get(name, UNBOUND)
    return parent.__builtins__.get(name, UNBOUND) if value is UNBOUND else value


def _default(function: FunctionType, name: str) -> Any:
    code = function.__code__
    positional = zip(code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1], strict=False)
    return {**dict(positional), **(function.__kwdefaults__ or {})}.get(name, UNBOUND)


def _attribute(parent: Any, name: str) -> Any:
    kind = type(parent)
    if issubclass(kind, ModuleType):
        found = ModuleType.__getattribute__(parent, "__dict__") if kind is ModuleType else {}
        if name in found or parent.__name__.partition(".")[0] not in ("numpy", "numweld"):
            return found.get(name, UNBOUND)
        return getattr(parent, name, UNBOUND)
    if kind.__module__.partition(".")[0] in ("numpy", "numweld"):  # a ufunc's or a generator's method
        return getattr(parent, name) if name in _METHODS and hasattr(parent, name) else UNBOUND
    if issubclass(kind, type):
        found = inspect.getattr_static(parent, name, UNBOUND) if kind is type else UNBOUND
        return found.__func__ if type(found) is staticmethod else UNBOUND if hasattr(found, "__get__") else found
    if not isinstance(kind.__getattribute__, WrapperDescriptorType):
        return UNBOUND
    member = next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), UNBOUND)
    if type(member) is MemberDescriptorType or type(member).__name__ == "_tuplegetter":
        return getattr(parent, name, UNBOUND) if not hasattr(kind, "__getattr__") else UNBOUND
    if hasattr(type(member), "__set__"):
        return UNBOUND
    own = object.__getattribute__(parent, "__dict__") if kind.__dictoffset__ else {}
    if name in own:
        return own[name]
    if type(member) is FunctionType:
        return MethodType(member, parent)
    return member.__func__ if type(member) is staticmethod else UNBOUND if hasattr(member, "__get__") else member


_METHODS = frozenset(
    "outer random random_sample rand randn randint integers uniform normal standard_normal exponential "  # noqa: SIM905
    "standard_exponential choice poisson".split()
)
