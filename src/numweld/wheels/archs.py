"""GPU architectures, and the rules for which GPUs can run code that was compiled for one."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from numweld.errors import WheelError

Pair = tuple[int, int]

# Used only to tell an architecture from any other number in a wheel's name.
KNOWN = frozenset({35, 37, 50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 88, 89, 90, 100, 101, 103, 110, 120, 121})
FAMILIES = {
    "pascal": (60, 61),
    "volta": (70,),
    "turing": (75,),
    "ampere": (80, 86),
    "ada": (89,),
    "hopper": (90,),
    "blackwell": (100, 120),
}
DRIVER_FLOORS = {11: "450.80.02", 12: "525.60.13", 13: "580"}
_JETSONS = frozenset({(5, 3), (6, 2), (7, 2), (8, 7), (10, 1), (11, 0)})


@dataclass(frozen=True, order=True)
class Arch:
    """A compiler target: 90 is sm_90. Suffix "a" ties code to that one GPU, and "f" to its family."""

    number: int
    suffix: str = ""

    def __str__(self) -> str:
        return f"sm_{self.number}{self.suffix}"

    @property
    def capability(self) -> Pair:
        return divmod(self.number, 10)

    def cubin_runs_on(self, gpu: Pair) -> bool:
        if self.suffix == "a" or gpu in _JETSONS or self.capability in _JETSONS:
            return gpu == self.capability
        return gpu[0] == self.capability[0] and gpu >= self.capability

    def ptx_runs_on(self, gpu: Pair) -> bool:
        return self.cubin_runs_on(gpu) if self.suffix else gpu >= self.capability


def parse_arch(text: str) -> Arch:
    """Reads "7.5", "75", "sm_75" or "9.0a"."""
    match = re.fullmatch(r"(?:sm_?)?([3-9]|1\d)\.?(\d)([af]?)", text.strip().lower())
    if match is None:
        raise WheelError(f"{text!r} is not a GPU architecture: expected one such as 7.5, 75 or 90a")
    return Arch(int(match[1] + match[2]), match[3])


def dotted(version: Iterable[int]) -> str:
    return ".".join(map(str, version))


def listed(archs: Iterable[Arch]) -> str:
    return ", ".join(map(str, sorted(archs))) or "none"
