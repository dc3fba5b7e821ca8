"""What the free text in a wheel's name or folder claims about its build: CUDA, torch, architectures and C++ ABI."""

import re
from dataclasses import dataclass, fields

from numweld.wheels.archs import FAMILIES, KNOWN, Arch

# A keyword may follow a git hash with no separator, so only letters that are not hex digits hide it.
_START = r"(?<![g-z])"
_CUDA = re.compile(_START + r"cu(?:da)?[._-]?(?:(1\d)[._]?(\d)|(9)\.?(\d)|(1\d))(?!\d)")
_TORCH = re.compile(_START + r"(?:pytorch|torch|pyt|pt)[._-]?(\d{1,2}\.\d{1,2}(?:\.\d)?|\d{2,4})(?!\d)(\.?andhigher)?")
_ARCHS = re.compile(_START + r"(?:sm|arch)[._]?(\d{2,3}[af]?(?:[._]\d{2,3}[af]?)*)(?!\d)")
_ABI = re.compile(r"cxx11[._]?abi[._]?(true|false|1|0)")
_BACKEND = re.compile(_START + r"(cpu|rocm|xpu)(?![a-z])")


@dataclass(frozen=True)
class Claims:
    """Each field is empty or None where the text is silent."""

    cuda: tuple[int, ...] = ()  # (12,) or (12, 1)
    backend: str | None = None  # "cpu", "rocm" or "xpu": not a CUDA build
    torch: tuple[str, ...] = ()  # every possible reading: "torch210" is "2.1.0" or "2.10"; "ngc26.02" is NVIDIA's
    torch_or_newer: bool = False
    archs: tuple[Arch, ...] = ()
    cxx11abi: bool | None = None

    def filled_from(self, other: "Claims") -> "Claims":
        mine = {field.name: getattr(self, field.name) for field in fields(self)}
        return Claims(**{name: getattr(other, name) if value in ((), None) else value for name, value in mine.items()})


def read_label(text: str) -> Claims:
    """Claims made by keyword, in any order and with any separators: "cu121torch2.4cxx11abiFALSE", "pt24cu121"."""
    text = text.lower()
    cuda, torch, abi, backend = (pattern.search(text) for pattern in (_CUDA, _TORCH, _ABI, _BACKEND))
    targets = [target for run in _ARCHS.findall(text) for target in re.findall(r"(\d+)([af]?)", run)]
    return Claims(
        cuda=tuple(int(part) for part in cuda.groups() if part) if cuda else (),
        backend=backend[1] if backend and not cuda else None,
        torch=_torch_readings(torch[1]) if torch else (),
        torch_or_newer=bool(torch and torch[2]),
        archs=tuple(Arch(int(number), suffix) for number, suffix in targets if int(number) in KNOWN),
        cxx11abi=abi[1] in ("true", "1") if abi else None,
    )


def read_packed(text: str) -> Claims | None:
    """Claims packed into a post-release number as architecture, torch, CUDA: "75240121", "Ada240121", "240121", "75".

    None unless exactly one way of cutting the text makes sense, so that dates and true post-releases are left alone.
    """
    text = text.lower()
    heads: dict[str, tuple[int, ...]] = {"": (), **{str(number): (number,) for number in KNOWN}, **FAMILIES}
    readings = []
    for head, numbers in heads.items():
        if not text.startswith(head):
            continue
        archs, rest = tuple(map(Arch, numbers)), text.removeprefix(head)
        if head and not rest:
            readings.append(Claims(archs=archs))
        elif match := re.fullmatch(r"(\d{3,4})(1\d)(\d)", rest):
            torch = tuple(reading for reading in _torch_readings(match[1]) if reading.count(".") == 2)
            if torch:
                readings.append(Claims(cuda=(int(match[2]), int(match[3])), torch=torch, archs=archs))
    return readings[0] if len(readings) == 1 else None


def _torch_readings(text: str) -> tuple[str, ...]:
    if "." in text:
        # NVIDIA's containers are numbered by year and month.
        return (f"ngc{text}",) if re.fullmatch(r"\d\d\.\d\d", text) else (text,)
    patterns = [r"([12])(\d)", r"([12])(1\d)", r"([12])(1\d)(\d)"]
    # torch 1.1 and 2.1 ended at patch 2 or before, so "213" can only be 2.13.
    patterns += [r"([12])(1)([0-2])", r"([12])([02-9])(\d)"]
    return tuple(sorted(".".join(match.groups()) for pattern in patterns if (match := re.fullmatch(pattern, text))))
