"""A process that a test steers: it runs each line of its input, and answers with the value or the error."""

import json
import os
import sys

from numweld import leases
from numweld.hardware import gpus
from numweld.leases.status import machine_status

scope = {"os": os, "gpus": gpus, "machine_status": machine_status, **vars(leases)}
for line in sys.stdin:
    try:
        *statements, last = json.loads(line).split("\n")
        exec("\n".join(statements), scope)
        answer = {"value": eval(last, scope)}
    except Exception as error:
        answer = {"error": f"{type(error).__name__}: {error}"}
    print(json.dumps(answer, default=lambda value: getattr(value, "devices", None) or vars(value)), flush=True)
