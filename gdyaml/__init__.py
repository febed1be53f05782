"""The one reader of grid files and jobs files, and the errors that point into them."""
