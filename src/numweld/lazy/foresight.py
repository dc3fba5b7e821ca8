"""What `loops/` tells the tiers of the work to come. It is apart from both, so that neither must load the other."""

turns_left = 0  # while the first turn of a script's main loop is under way
