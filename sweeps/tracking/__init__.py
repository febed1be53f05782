"""MLflow stores: their interface, and recording runs in them."""
