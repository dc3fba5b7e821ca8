"""Redirects this process, and every process of the same Python environment that it starts."""

import json
import os
import sys
from contextlib import ExitStack
from typing import Any

from numweld import settings
from numweld.scripts.project import Project, find_project
from numweld.scripts.redirect import Redirect

# Pools and test runners import the user's modules in their workers before any initializer could run. So the redirect
# goes in by the `sitecustomize` module in this folder, which Python imports as it starts.
_STARTUP = os.path.join(os.path.dirname(__file__), "startup")


class Redirected(ExitStack):
    """Closing it ends the redirect."""

    redirect: Redirect


inherited = ExitStack()  # the redirect that this process has from its parent, if any


def redirected(
    project: Project | str, recording: dict[str, Any] | None = None, *, cupy: bool = False, main: bool = True
) -> Redirected:
    """Redirect the user's code. `recording` is for `recording.begin`, and the rest for `Redirect`."""
    project = project if isinstance(project, Project) else find_project(project)
    if recording is not None:
        from numweld.scripts.recording import begin

        begin(**recording)
    undo = Redirected()
    undo.redirect = Redirect(project, cupy=cupy, main=main)
    undo.callback(undo.redirect.undo)
    facts = {"prefix": sys.prefix, "project": project, "recording": recording, "cupy": cupy}
    os.environ[settings.REDIRECT.name] = json.dumps(facts)
    os.environ["PYTHONPATH"] = os.pathsep.join([_STARTUP, *_users_path()])
    undo.callback(_stop_passing_on)
    return undo


def inherit_redirect() -> None:
    """Called as each of those processes starts. Its main module may be a library's tool, so that counts by its file."""
    facts = json.loads(settings.REDIRECT.get())
    inherited.enter_context(redirected(Project(*facts["project"]), facts["recording"], cupy=facts["cupy"], main=False))


def _users_path() -> list[str]:
    path = os.environ.get("PYTHONPATH")
    return [entry for entry in path.split(os.pathsep) if entry != _STARTUP] if path else []


def _stop_passing_on() -> None:
    os.environ.pop(settings.REDIRECT.name, None)
    if entries := _users_path():
        os.environ["PYTHONPATH"] = os.pathsep.join(entries)
    else:
        os.environ.pop("PYTHONPATH", None)
