"""The script that a worker's process starts in. It takes on its owner's import path, and so finds the same numweld."""

import json
import sys

if __name__ == "__main__":
    sys.path[:], descriptors = json.loads(sys.argv.pop(1))

    from numweld.tasks.service import serve

    serve(*descriptors)
