"""`sweep ui`: MLflow's server, with our routes."""
