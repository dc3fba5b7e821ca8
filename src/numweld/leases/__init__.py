"""Who holds which GPU: named leases that all processes and users of a machine share through file locks."""

from numweld.leases.command import exit_like, run_command
from numweld.leases.grants import acquire, acquire_for_command
from numweld.leases.lease import Lease, memory_budget

__all__ = ["Lease", "acquire", "acquire_for_command", "exit_like", "memory_budget", "run_command"]
