"""Studies of many runs and comparisons: sweeps, and the reproduction of the paper's evaluation."""
