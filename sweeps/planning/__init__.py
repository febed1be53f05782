"""From axes to keyed trials, without touching a store or a cluster."""
