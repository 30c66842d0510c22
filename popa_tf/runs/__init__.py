"""The run directory: its files and formats, starting and resuming, and the test set of some runs."""
