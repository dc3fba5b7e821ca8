"""Every program that can be timed, by name and by group."""

import programs
import workloads

GROUPS = {"workloads": workloads.WORKLOADS, "programs": programs.PROGRAMS}
PROGRAMS = {name: program for group in GROUPS.values() for name, program in group.items()}


def named(names):
    """The programs in these groups or of these names; by default, the workloads."""
    return list(dict.fromkeys(each for name in names or ["workloads"] for each in GROUPS.get(name, [name])))
