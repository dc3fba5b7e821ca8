"""One piece of work in a profile, and the name of the line that asked for it."""

import os
import sys
from dataclasses import dataclass

from numweld.runtime import sites


@dataclass(slots=True)
class Entry:
    """One piece of work. `seconds` leaves out any work nested in it."""

    kind: str
    name: str
    site: sites.Site | None
    nbytes: int
    pieces: int
    start: float  # seconds into the profile at which it was issued
    seconds: float = 0.0
    reason: str = ""  # why a library or NumPy had it, rather than a fused kernel

    @property
    def line(self) -> str:
        return _cell_line(self.site) or sites.describe(self.site)


def shown_line(site: sites.Site | None) -> str:
    """`In[3]:2` for a notebook's cell, and otherwise the path from the working folder."""
    return _cell_line(site) or sites.describe(site).removeprefix(os.getcwd() + os.sep)


def _cell_line(site: sites.Site | None) -> str | None:
    shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
    named = site and shell and shell.compile.format_code_name(site[0].co_filename)
    return f"{named[1]}:{sites.line_of(site)}" if site and named else None
