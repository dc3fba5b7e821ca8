"""What is pending: the tape, liveness, storages, writes, the plan cache and the executor."""
