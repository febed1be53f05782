"""The scheduler. It starts `sweep run` as a child process and imports nothing from sweeps."""
