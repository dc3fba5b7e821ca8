"""Whether an extension matches a machine's torch: its version, its C++ ABI and the symbols that it provides."""

import re

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from numweld.wheels.contents import Contents
from numweld.wheels.machine import Machine
from numweld.wheels.names import WheelName
from numweld.wheels.verdict import Verdict


def check_named_torch(name: WheelName, machine: Machine, verdict: Verdict) -> None:
    readings = name.claims.torch
    if not readings:
        return
    if machine.torch is None:
        _lacks_torch(readings, machine, verdict)
        return
    # Only the contents show whether an abi3 wheel is also on torch's stable ABI, which suits any newer torch.
    or_newer = name.claims.torch_or_newer or any(tag.abi in ("abi3", "none") for tag in name.tags)
    if not any(_suits(reading, machine.torch.version, or_newer) for reading in readings):
        verdict.refusals.append(_other_torch(readings, machine.torch.version))


def check_torch(contents: Contents, machine: Machine, verdict: Verdict) -> None:
    claims, torch, required = contents.claims, machine.torch, _requirement(contents, machine)
    if not (contents.uses_torch or claims.torch):
        if torch:
            _check_requirement(required, torch.version, verdict)
        return
    if torch is None:
        _lacks_torch(claims.torch, machine, verdict)
        return
    earlier = len(verdict.refusals)
    _check_requirement(required, torch.version, verdict)
    if machine.torch_lacks_cuda and (contents.gpu_binaries or claims.cuda):
        verdict.refusals.append(f"needs torch with CUDA, and torch {torch.version} was built without it")
    _check_abi(contents, torch.cxx11abi, verdict)
    suits = [
        _suits(reading, torch.version, claims.torch_or_newer or contents.on_stable_abi) for reading in claims.torch
    ]
    if suits and not any(suits):
        verdict.refusals.append(_other_torch(claims.torch, torch.version))
    if len(verdict.refusals) == earlier:
        settled = (bool(suits) and all(suits)) or _pins_torch(contents, required)
        _check_symbols(contents, machine, verdict, settled)


def _check_abi(contents: Contents, wanted: bool | None, verdict: Verdict) -> None:
    named, found = contents.claims.cxx11abi, contents.cxx11abi
    abi = named if found is None and not contents.on_stable_abi else found
    if None not in (named, found) and named != found:
        verdict.warnings.append(f"its name says cxx11abi={named}, but its symbols show cxx11abi={found}")
    if abi is not None and wanted is None:
        verdict.unknowns.append(f"has cxx11abi={abi}, and torch's own C++ ABI is not known (give --cuda or --cxx11abi)")
    elif abi is not None and abi != wanted:
        verdict.refusals.append(f"has the wrong C++ ABI: cxx11abi={abi}, and torch has cxx11abi={wanted}")


def _check_symbols(contents: Contents, machine: Machine, verdict: Verdict, settled: bool) -> None:
    """Look up each imported symbol in the installed torch, as the dynamic loader would."""
    imports, readings = contents.torch_imports, contents.claims.torch
    exports = machine.torch_exports if imports else None
    doubt = f"its name could mean torch {' or '.join(readings)}" if readings else "nothing says which torch it is for"
    if exports and (missing := sorted(imports - exports)):
        verdict.refusals.append(
            f"was built for another torch: this one lacks {len(missing)} of its imports, such as {missing[0]}"
        )
    elif not settled and exports:
        if not contents.on_stable_abi:
            verdict.warnings.append(f"{doubt}, but the installed torch has all {len(imports)} symbols that it imports")
    elif not settled:
        verdict.unknowns.append(doubt)


def _requirement(contents: Contents, machine: Machine) -> SpecifierSet:
    specifier = SpecifierSet()
    for requirement in contents.metadata.required_on(machine.python):
        if canonicalize_name(requirement.name) == "torch":
            specifier &= requirement.specifier
    return specifier


def _pins_torch(contents: Contents, required: SpecifierSet) -> bool:
    operators = ("==", ">=") if contents.on_stable_abi else ("==",)
    pins = (specifier.version for specifier in required if specifier.operator in operators)
    return any(re.match(r"\d+\.\d", pin) for pin in pins)


def _check_requirement(specifier: SpecifierSet, version: Version, verdict: Verdict) -> None:
    # A nightly or vendor build of 2.5 counts as 2.5, and a described torch has no local label to compare.
    public = SpecifierSet(",".join(str(part).partition("+")[0] for part in specifier))
    if not any(public.contains(text, prereleases=True) for text in (version.public, version.base_version)):
        verdict.refusals.append(f"requires torch{specifier}, not {version}")


def _suits(reading: str, version: Version, or_newer: bool) -> bool:
    if reading.startswith("ngc"):
        container = re.search(r"nv(\d\d)\.(\d\d?)\b", version.local or "")
        return container is not None and reading == f"ngc{container[1]}.{container[2]:0>2}"
    built, present = Version(reading).release[:2], version.release[:2]
    return built == present or (or_newer and built < present)


def _other_torch(readings: tuple[str, ...], version: Version) -> str:
    return f"built for torch {' or '.join(readings)}, not {version}"


def _lacks_torch(readings: tuple[str, ...], machine: Machine, verdict: Verdict) -> None:
    needs = f"needs torch {' or '.join(readings)}".strip()
    if machine.described:
        verdict.unknowns.append(f"{needs}, and none is installed or described (--torch)")
    else:
        verdict.refusals.append(f"{needs}, and none is installed")
