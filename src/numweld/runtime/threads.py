"""Share long calls that release the GIL, such as compiles and transfers, among threads that end with them.

`concurrent.futures` would do, but it refuses work once the main thread has ended, when a program may still be running.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from numweld.runtime.workers import share_of

T = TypeVar("T")
R = TypeVar("R")


def parallel_map(function: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    """Map `function` over `items`. The calling thread works too, and all threads are joined even after an error."""
    results: list[Any] = [None] * len(items)
    places, errors = iter(range(len(items))), list[BaseException]()

    def work() -> None:
        try:
            for place in places:
                if not errors:
                    results[place] = function(items[place])
        except BaseException as error:
            errors.append(error)

    helpers = []
    for _ in range(share_of(min(threads, len(items))) - 1):
        helper = threading.Thread(target=work, name="numweld-side")
        try:
            helper.start()
        except RuntimeError:  # the interpreter is closing, or the process may have no more threads
            break
        helpers.append(helper)
    work()
    while helpers:
        try:
            helpers[-1].join()
            helpers.pop()
        except KeyboardInterrupt as error:
            errors.append(error)
    if errors:
        raise errors[0]
    return results
