"""Run by each Python that a redirected process starts: redirects it too, if it is of the same environment."""

import os
import sys


def _start() -> None:
    here = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    if facts := os.environ.get("NUMWELD_REDIRECT"):
        import json

        if json.loads(facts)["prefix"] == sys.prefix:  # Another environment may lack what numweld needs.
            sys.path.insert(0, here.rsplit("/", 3)[0])
            import numweld.scripts

            del sys.path[0]
            import numweld.scripts.subprocesses

            numweld.scripts.subprocesses.inherit_redirect()
    # This file hides any other of its name, so that one runs now. Python ignores the ImportError if there is none.
    del sys.modules[__name__]
    __import__(__name__)


_start()
