"""A trained network with its preprocessing: stored, loaded, served and exported."""
