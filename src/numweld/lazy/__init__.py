"""What is pending: the tape, liveness, storages, writes, the plan cache, replays, the executor and the tiers."""
