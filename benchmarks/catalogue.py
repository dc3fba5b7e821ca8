"""Every program that can be timed, by name and by group."""

import workloads

GROUPS = {"workloads": workloads.WORKLOADS}
PROGRAMS = {name: program for group in GROUPS.values() for name, program in group.items()}
