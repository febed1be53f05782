"""What Python programs and notebooks call. `sweeps` exports it."""
