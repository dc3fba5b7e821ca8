"""What the tests of `numweld pack` share: making a pack, and installing it."""

import importlib.util
import json
import sys
import zipfile

from scripts.running import NUMWELD, call


def pack(folder, *arguments, **options):
    done = call(folder, *NUMWELD, "pack", "--json", *arguments, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def install(wheel, target):
    if importlib.util.find_spec("pip") is None:
        with zipfile.ZipFile(wheel) as archive:
            return archive.extractall(target)
    done = call(target.parent, sys.executable, "-m", "pip", "install", "--no-index", "--target", target, wheel)
    assert done.returncode == 0, done.stderr
