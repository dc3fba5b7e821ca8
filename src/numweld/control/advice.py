"""The end of a profile: the lines that cost most, why each is not faster, and what to change."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from numweld.control.entries import Entry, shown_line
from numweld.runtime.sites import Site
from numweld.settings import format_size

_LINES = 3
_LEAST_SHARE = 0.05  # of the whole time
_MANY = 100  # calls
_SMALL_TRANSFER = 1 << 12  # bytes
_SMALL_KERNEL = 1 << 20

_ON_THE_HOST = {
    "starting": ("It imports modules or starts CUDA, once in each process.", "Do more work in one run."),
    "planning": (
        "Kernels are planned for it, once for each new set of shapes.",
        "Keep shapes the same from step to step, and do more steps in one run.",
    ),
    "operations": (
        "The time goes to the calls themselves: many operations on small parts of large arrays.",
        "Replace the loop with operations on whole arrays.",
    ),
    "numpy": ("NumPy's own compiled code runs it.", "Call it less often, or on less data."),
    "python": (
        "It runs Python, operations on small arrays, or compiled code that is not numweld's.",
        "Replace the loop with operations on whole arrays.",
    ),
}
# By a phrase in the reason why the work was not fused. The first that fits is given.
_CHANGES = (
    ("errstate", "Narrow the `errstate` block to the lines that need it."),
    ("turned into errors", "Do not make RuntimeWarning an error around this line."),
    ("drawn on the host", "Draw with `numweld.random.device_rng`, if you do not need NumPy's very numbers."),
    ("NumPy's own stream", "Draw with `numweld.random.device_rng`, if you do not need NumPy's very numbers."),
    ("BLAS", "Use float32 if it is accurate enough, or a smaller product."),
    ("dtype", "Use a plain boolean, integer, float or complex dtype."),
    ("no implementation", "Build it from functions that numweld fuses, or call it less often."),
    ("only NumPy takes", "Leave out the unusual argument."),
    ("subclass", "Pass a plain array, as `np.asarray` gives."),
    ("not a plain", "Pass a plain array, as `np.asarray` gives."),
    ("single elements", "Write whole slices rather than elements."),
    ("only CuPy has it", "Write it as array operations, which fuse with their neighbours."),
    ("", "Call it less often or on less data, or move it out of the loop."),
)


class Advice(NamedTuple):
    line: str
    seconds: float
    why: str
    change: str


def advise(entries: Sequence[Entry], host: Mapping[tuple[Site, str], float], total: float) -> list[Advice]:
    """`host` has the host's own time by site and cause, if it was sampled. Each line is judged by its largest cost."""
    groups: dict[tuple[Site | None, str, str], list[Entry]] = defaultdict(list)
    for entry in entries:
        groups[entry.site, entry.kind, entry.reason].append(entry)
    costs: dict[str, dict[tuple[str, str], list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for (site, kind, reason), group in groups.items():
        costs[shown_line(site)][kind, reason] += group
    for (site, cause), seconds in host.items():
        costs[shown_line(site)]["host", cause].append(Entry("host", cause, site, 0, 1, 0.0, seconds))
    found = [
        Advice(line, sum(map(_seconds, parts.values())), *_explain(max(parts.values(), key=_seconds)))
        for line, parts in costs.items()
    ]
    return sorted((x for x in found if x.seconds >= _LEAST_SHARE * total), key=lambda x: -x.seconds)[:_LINES]


def _seconds(group: list[Entry]) -> float:
    return sum(entry.seconds for entry in group)


def _explain(group: list[Entry]) -> tuple[str, str]:
    first, count, nbytes = max(group, key=lambda entry: entry.seconds), len(group), sum(x.nbytes for x in group)
    times = "once" if count == 1 else f"{count:,} times"
    match first.kind:
        case "host":
            library = f"It runs in {first.name}, which numweld leaves alone.", "Call it less often, or on less data."
            return _ON_THE_HOST.get(first.name, library)
        case "compile":
            return "Its kernels were compiled.", "Run it again: they are now cached. `numweld pack` ships them."
        case "download" if count >= _MANY and nbytes < count * _SMALL_TRANSFER:
            return f"It waits for a value from the GPU {times}.", "Read it less often, or use `keepdims=True`."
        case "download":
            return f"It copies {format_size(nbytes)} from the GPU.", "Reduce or slice the array before you read it."
        case "spill":
            return (
                f"It puts {format_size(nbytes)} on the host, since the GPU is full.",
                "Keep fewer arrays, or float32.",
            )
        case "upload":
            return f"It copies {format_size(nbytes)} to the GPU.", "Make the array once, with `np.array`, and keep it."
        case "kernel" if count >= _MANY and 0 < nbytes < count * _SMALL_KERNEL:
            return f"It launches {count:,} small kernels.", "Batch them into operations on larger arrays."
        case "kernel":
            moves = f", and moves {format_size(nbytes)}" if nbytes else ""
            return f"It is fused already{moves}.", "Only less data or arithmetic helps: float32, or fewer kept arrays."
    who = "NumPy runs {} on the host" if first.kind == "fallback" else "A library runs {}"
    change = next(change for phrase, change in _CHANGES if phrase in first.reason)
    return f"{who.format(first.name)}, {times}{f': {first.reason}' if first.reason else ''}.", change
