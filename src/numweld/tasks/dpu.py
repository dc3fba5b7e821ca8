"""Reads the timeout dumps of AMD's (Xilinx) DPU runtimes, DNNDK and VART, and says what was outstanding."""

import re
from dataclasses import dataclass

from numweld.leases.wording import plain

_UNITS = {"L": "load", "S": "save", "C": "convolution", "M": "miscellaneous operation"}
_NUMBER = r"(0x[0-9a-fA-F]{1,16}|\d{1,20})\b"
_COUNTER = re.compile(rf"\b(LOAD|SAVE|CONV|MISC|[LSCM])[ \t]*(START|END)\b[ \t]*[:=]?[ \t]*{_NUMBER}")
_CORE = re.compile(r"\[DPU Core (\d{1,4}) Register\]|dpu timeout! +core_idx *=? *(\d{1,4})")
_TASK = re.compile(r"DPU timeout while execute DPU Task *:? *(\S[^\r\n]*)")
_LIMIT_SECONDS = re.compile(r"\[DPU timeout limitation \(in seconds\)\]\s*(\d{1,9})")
_LIMIT_MILLISECONDS = re.compile(r"XLNX_DPU_TIMEOUT\) +(\d{1,12})")
_MODE = re.compile(r"\[DPU mode\]\s*(\w+)")


@dataclass(frozen=True)
class Core:
    """`counters` has "started" and "ended" for each unit; one that the dump lacks is left out."""

    number: int | None
    counters: dict[str, dict[str, int]]

    def outstanding(self) -> dict[str, int]:
        return {unit: pair["started"] - pair["ended"] for unit, pair in self.counters.items() if len(pair) == 2}


@dataclass(frozen=True)
class Dump:
    runtime: str
    task: str | None
    mode: str | None
    limit: float | None
    cores: list[Core]

    def __str__(self) -> str:
        opening = f"{self.runtime} gave up waiting for " + (f'the DPU task "{self.task}"' if self.task else "the DPU")
        opening += "" if self.limit is None else f" after {self.limit:g} s"
        lines = [opening + (f", in {self.mode} mode." if self.mode else "."), *map(_verdict, self.cores)]
        if self.cores:
            lines.append("The counters show what was outstanding. They do not show why.")
        else:
            lines.append("The dump has no counters, so it does not say what was outstanding.")
        for core in self.cores:
            lines += ["", f"{_title(core):26}{'Started':>9}{'Ended':>9}"]
            for unit, pair in core.counters.items():
                left = core.outstanding().get(unit, 0)
                row = f"{unit + 's':26}{pair.get('started', '?'):>9}{pair.get('ended', '?'):>9}"
                lines.append(row + (f"  {left} outstanding" if left > 0 else ""))
        return "\n".join(map(plain, lines))


def read_dump(text: str) -> Dump | None:
    """The dump in a log, which may have other lines around it; None if there is none."""
    cores: list[Core] = []
    number, is_new = None, True
    for match in sorted([*_CORE.finditer(text), *_COUNTER.finditer(text)], key=lambda match: match.start()):
        if match.re is _CORE:
            number, is_new = int(match[1] or match[2]), True
            continue
        unit, side = _UNITS[match[1][0]], "started" if match[2] == "START" else "ended"
        if is_new or side in cores[-1].counters.get(unit, {}):
            cores.append(Core(number if is_new else None, {}))
            is_new = False
        cores[-1].counters.setdefault(unit, {})[side] = int(match[3], 16 if match[3].startswith("0x") else 10)
    task, mode = _TASK.search(text), _MODE.search(text)
    seconds, milliseconds = _LIMIT_SECONDS.search(text), _LIMIT_MILLISECONDS.search(text)
    if not (cores or task or milliseconds or number is not None):
        return None
    is_dnndk = task or seconds or "[DPU Core" in text or "LOAD START" in text
    limit = float(seconds[1]) if seconds else int(milliseconds[1]) / 1000 if milliseconds else None
    return Dump(
        "DNNDK" if is_dnndk else "VART", task[1].strip() if task else None, mode[1] if mode else None, limit, cores
    )


def _title(core: Core) -> str:
    return "The core" if core.number is None else f"Core {core.number}"


def _verdict(core: Core) -> str:
    differences = core.outstanding()
    left = [f"{count} {unit}{'s' * (count != 1)}" for unit, count in differences.items() if count > 0]
    if left:
        text = f"had {' and '.join(left)} outstanding: started, and not ended."
    elif len(differences) < len(_UNITS) or any(differences.values()):
        text = "shows nothing outstanding."
    elif any(pair["started"] for pair in core.counters.values()):
        text = "had nothing outstanding: all that it started had ended."
    else:
        text = "had nothing outstanding: every counter is 0, so it counted no work at all."
    if odd := [unit + "s" for unit, count in differences.items() if count < 0]:
        text += f" It counts more {' and '.join(odd)} ended than started, so those counters cannot be trusted."
    if missing := [unit + "s" for unit in _UNITS.values() if unit not in differences]:
        text += f" The counts of {', '.join(missing)} are missing or cut off."
    return f"{_title(core)} {text}"
