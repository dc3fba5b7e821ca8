"""Reads a wheel's file name, standard or not, into its project, version, tags and claims."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from packaging.tags import Tag, parse_tag
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from numweld.wheels.labels import Claims, read_label, read_packed

# `packaging` refuses many real names (words before or after the tags, versions that are not PEP 440), so the name
# is cut here and its parts are handed over. Nothing that matches can hold a path separator or a control character.
_NAME = re.compile(
    r"(?P<project>[a-z0-9][\w.-]*?)-v?(?P<version>\d[\w.!]*)(?P<before>[+-][\w.+-]*?)??"
    r"-(?P<tags>(?:py|cp|pp)\d+(?:\.\w+)*-[\w.]+-[\w.]+?)(?P<after>[+-][\w.+-]*)?\.whl",
    re.ASCII | re.IGNORECASE,
)


@dataclass(frozen=True)
class WheelName:
    filename: str
    project: str  # normalised
    version: Version  # the project's own, without what the builder packed into it
    full_version: Version  # as written, where that is a valid version
    tags: frozenset[Tag]
    tag_text: str
    claims: Claims
    build: tuple[int, str] = (-1, "")  # the build tag, which orders rebuilds of one version: its number, then the rest


def read_name(filename: str, folders: Sequence[str] = ()) -> WheelName | None:
    """None for what is not a wheel's name. `folders`, outermost first, may give the torch and CUDA that it omits."""
    match = _NAME.fullmatch(filename) if len(filename) < 256 else None
    if match is None:
        return None
    public, before = match["version"], match["before"] or ""
    version = _longest_version(public)
    claims = read_label(f"{public}{before}{match['after'] or ''}")
    post = re.fullmatch(r"(.+?)\.?post(\w+)", public)
    if post and (packed := read_packed(post[2])):
        version, claims = _longest_version(post[1]), claims.filled_from(packed)
    for folder in reversed(folders):
        outer = replace(read_label(folder), archs=(), cxx11abi=None)
        if claims.cuda or claims.backend:
            outer = replace(outer, cuda=(), backend=None)
        claims = claims.filled_from(outer)
    project = canonicalize_name(match["project"])
    if project == "torch":
        claims = replace(claims, torch=(str(version),))
    try:
        tags = parse_tag(match["tags"])
    except ValueError:
        return None
    full_version = _longest_version(public + before.partition("-")[0])
    name = WheelName(filename, project, version, full_version, tags, match["tags"], claims)
    build = re.search(r"-(\d+)([^-]*)$", before)
    return replace(name, build=(int(build[1]), build[2])) if build else name


def _longest_version(text: str) -> Version:
    """The text starts with a digit, so some prefix of it is a version."""
    while True:
        try:
            return Version(text)
        except InvalidVersion:
            text = re.sub(r"[._+!][^._+!]*$|.$", "", text, count=1)
