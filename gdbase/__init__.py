"""What the sweep service and the scheduler both stand on: errors, wording, time and YAML."""
