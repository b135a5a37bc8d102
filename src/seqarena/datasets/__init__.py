"""Where data sets come from, and one reader for each file format."""
