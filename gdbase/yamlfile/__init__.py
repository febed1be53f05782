"""The one reader of grid files and jobs files."""
