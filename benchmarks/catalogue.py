"""Every program that can be timed, by name and by group."""

import programs
import workloads

GROUPS = {"workloads": workloads.WORKLOADS, "programs": programs.PROGRAMS}
PROGRAMS = {name: program for group in GROUPS.values() for name, program in group.items()}
