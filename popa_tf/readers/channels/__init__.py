"""Gain matrices: traces, independent draws and large-scale drops."""
