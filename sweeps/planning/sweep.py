from sweeps.running.sweep import open_sweep as open_sweep
