"""Trains trials as Ray tasks, on this machine's cores or on a cluster."""
