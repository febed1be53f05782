"""The loop over execution and tracking, and the MLflow runs that it writes."""
