"""Finds why one of ONNX Runtime's providers did not start, which it writes to standard error and does not raise."""

import os
import re
import tempfile
from collections.abc import Callable

_STDERR = 2
# A line of its log: [E:onnxruntime:Default, file.cc:24 function] message, perhaps in colour.
_LOGGED = re.compile(r"\[[EW]:onnxruntime:[^\]]*\] ([^\x1b\n]+)")


def logged_by(attempt: Callable[[], object]) -> str:
    """The errors and warnings that ONNX Runtime logs during the call, without the places in its own source."""
    with tempfile.TemporaryFile() as log:
        original = os.dup(_STDERR)
        try:
            os.dup2(log.fileno(), _STDERR)
            attempt()
        finally:
            os.dup2(original, _STDERR)
            os.close(original)
        log.seek(0)
        messages = _LOGGED.findall(log.read().decode(errors="replace"))
    return ". ".join(message.rpartition(" : FAIL : ")[2].rstrip(". ") for message in messages)
