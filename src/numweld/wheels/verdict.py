"""The findings about one wheel on one machine."""

from dataclasses import dataclass, field
from typing import Literal

Answer = Literal["yes", "no", "unknown"]
Route = Literal["cubin", "ptx"]


@dataclass
class Verdict:
    refusals: list[str] = field(default_factory=list)  # why it cannot run
    unknowns: list[str] = field(default_factory=list)  # what neither its name nor its contents settle
    warnings: list[str] = field(default_factory=list)  # caveats that do not stop it from running
    route: Route | None = None  # how its kernels reach the GPU; None when it has none

    @property
    def runs(self) -> Answer:
        return "no" if self.refusals else "unknown" if self.unknowns else "yes"

    @property
    def reasons(self) -> list[str]:
        """Why the answer is not "yes"."""
        return list(dict.fromkeys(self.refusals or self.unknowns))
