"""Chooses among a source's wheels: names put them in order, and the contents of the likeliest decide."""

import difflib
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from numweld.errors import WheelError
from numweld.wheels.contents import Contents, read_wheel
from numweld.wheels.download import Progress, discard, fetch
from numweld.wheels.fit import judge_contents, judge_link
from numweld.wheels.links import Link
from numweld.wheels.machine import Machine
from numweld.wheels.sources import list_wheels
from numweld.wheels.verdict import Verdict

# A project with no kernels for this GPU in any release would otherwise have them all downloaded.
_MOST_DOWNLOADS = 4
_ROUTES = ("cubin", "ptx", None)


@dataclass(frozen=True)
class Choice:
    link: Link
    path: Path
    contents: Contents
    verdict: Verdict


@dataclass(frozen=True)
class Selection:
    choice: Choice | None
    misses: list[tuple[Link, Verdict]]  # nearest first


def pick(package: str, source: str, machine: Machine, progress: Progress, allow_unknown: bool = False) -> Selection:
    """`package` is a name with an optional version specifier."""
    named = [(link, judge_link(link, machine)) for link in _offered(package, source)]
    named.sort(key=lambda pair: _priority(machine, *pair), reverse=True)
    misses: list[tuple[Link, Verdict]] = []
    best: Choice | None = None
    downloads = 0
    for link, expected in (pair for pair in named if not pair[1].refusals):
        if best and not _could_beat(link, expected, best):
            break
        if downloads == _MOST_DOWNLOADS:
            advice = "run again to go on, or name a version"
            misses.append((link, Verdict(unknowns=[f"not inspected, after {downloads} downloads: {advice}"])))
            continue
        # A cut or damaged file is an error, not a reason to settle for a worse wheel.
        path, downloaded = fetch(link, progress)
        downloads += downloaded
        try:
            contents = read_wheel(path, link.name)
        except WheelError:
            discard(link, path)
            raise
        choice = Choice(link, path, contents, judge_contents(contents, machine))
        if choice.verdict.refusals or (choice.verdict.unknowns and not allow_unknown):
            misses.append((link, choice.verdict))
        elif best is None or _rank(choice.verdict) < _rank(best.verdict):
            best = choice
    refused = [pair for pair in named if pair[1].refusals]
    return Selection(best, misses + sorted(refused, key=lambda pair: _distance(machine, *pair)))


def _offered(package: str, source: str) -> list[Link]:
    try:
        wanted = Requirement(package)
    except InvalidRequirement:
        wanted = None
    if wanted is None or wanted.url or wanted.extras or wanted.marker:
        raise WheelError(f"expected a package such as flash-attn or flash-attn==2.8.3, got {package!r}")
    project = canonicalize_name(wanted.name)
    everything = list({link.url: link for link in list_wheels(source, project)}.values())
    links = [link for link in everything if link.name.project == project]
    if not links:
        others = difflib.get_close_matches(project, {link.name.project for link in everything}, n=5, cutoff=0)
        raise WheelError(f"the source has no wheel of {project}" + (f"; it has {', '.join(others)}" if others else ""))
    matching = [
        link
        for link in links
        if any(wanted.specifier.contains(v, prereleases=True) for v in (link.name.version, link.name.full_version))
    ]
    if not matching:
        versions = ", ".join(map(str, sorted({link.name.version for link in links})[-10:]))
        raise WheelError(f"the source has no wheel of {project}{wanted.specifier}; its newest are {versions}")
    # As in pip, a yanked file is offered only for its exact version.
    pinned = any(part.operator in ("==", "===") and "*" not in part.version for part in wanted.specifier)
    if not (usable := [link for link in matching if pinned or not link.yanked]):
        raise WheelError(f"every wheel of {package} has been yanked: name an exact version to take one anyway")
    return usable


def _priority(machine: Machine, link: Link, expected: Verdict) -> tuple[object, ...]:
    """A sort key that is greater for a wheel whose name suggests a better fit."""
    name, claims, torch = link.name, link.name.claims, machine.torch
    oldest_gpu = min(machine.capabilities, default=(0, 0))
    cuda_gap = abs(claims.cuda[-1] - machine.cuda[-1]) if len(claims.cuda) == len(machine.cuda) == 2 else 0
    return (
        -_ROUTES.index(expected.route),
        not name.version.is_prerelease,
        name.version,
        not (torch and claims.cxx11abi is not None and claims.cxx11abi != torch.cxx11abi),
        bool(claims.torch) + bool(claims.cuda) + bool(claims.archs),
        max((arch.number for arch in claims.archs if arch.capability <= oldest_gpu), default=0),
        claims.cuda[:1] == machine.cuda[:1],
        -cuda_gap,
        torch is not None and Version(torch.version.base_version) in _versions(claims.torch),
        -min((machine.tags.index(tag) for tag in name.tags if tag in machine.tags), default=0),
        name.full_version,
        name.build,
    )


def _versions(readings: tuple[str, ...]) -> set[Version]:
    return {Version(reading) for reading in readings if not reading.startswith("ngc")}


def _rank(verdict: Verdict) -> tuple[bool, int]:
    return bool(verdict.unknowns), _ROUTES.index(verdict.route)


def _could_beat(link: Link, expected: Verdict, best: Choice) -> bool:
    # A project whose newest release has no kernels at all is not searched for an old one that has.
    if best.verdict.route is None and link.name.version != best.link.name.version:
        return False
    return _rank(expected) < _rank(best.verdict)


def _distance(machine: Machine, link: Link, verdict: Verdict) -> tuple[int, bool, bool]:
    """A sort key for misses. On a tie, a wheel for the wrong GPU comes first, since pip would have installed it."""
    archs = link.name.claims.archs
    right_gpu = not archs or any(arch.ptx_runs_on(gpu) for arch in archs for gpu in machine.capabilities)
    return len(verdict.reasons), link.name.tags.isdisjoint(machine.tags), right_gpu
