"""Redirects this process, and the fresh interpreters that `multiprocessing` starts from it."""

import json
import multiprocessing.util
import os
from contextlib import ExitStack
from typing import Any

from numweld import settings
from numweld.scripts.redirect import Redirect

_PRELUDE = f"import {__name__} as _numweld; _numweld.inherit_redirect(); "


def redirected(folder: str, recording: dict[str, Any] | None = None) -> ExitStack:
    """Redirect the code in `folder`, until the result is closed. `recording` is for `recording.begin`."""
    if recording is not None:
        from numweld.scripts.recording import begin

        begin(**recording)
    undo = ExitStack()
    undo.callback(Redirect(folder).undo)
    os.environ[settings.REDIRECT.name] = json.dumps({"folder": folder, "recording": recording})
    undo.callback(os.environ.pop, settings.REDIRECT.name, None)
    spawn = multiprocessing.util.spawnv_passfds

    # "spawn" and "forkserver" both start Python through this function. They import the user's modules before any
    # initializer runs, so the redirect goes on the command line.
    def spawn_redirected(path: Any, args: Any, passfds: Any) -> int:
        if "-c" in args:
            place = args.index("-c") + 1
            args = [*args[:place], _PRELUDE + args[place], *args[place + 1 :]]
        return spawn(path, args, passfds)

    multiprocessing.util.spawnv_passfds = spawn_redirected
    undo.callback(setattr, multiprocessing.util, "spawnv_passfds", spawn)
    return undo


def inherit_redirect() -> None:
    """Run first in each interpreter that `multiprocessing` starts."""
    if inherited := settings.REDIRECT.get():
        redirected(**json.loads(inherited))
