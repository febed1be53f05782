"""Ways to choose which settings to train."""
