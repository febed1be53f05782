"""The grid file: its keys, and what its axes mean."""
