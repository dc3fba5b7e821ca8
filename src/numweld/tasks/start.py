"""The entry point of a worker's process, which adopts the owner's `sys.path` to import the same numweld."""

import json
import sys

if __name__ == "__main__":
    sys.path[:], descriptors = json.loads(sys.argv.pop(1))

    from numweld.tasks.service import serve

    serve(*descriptors)
