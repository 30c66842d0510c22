"""Comparisons of runs and schemes on identical held-out channels. Start at `compare.py`."""
