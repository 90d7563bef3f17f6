"""From expected outcomes to a rule, its uncertainty and its gain, for every method."""
