"""Users' own files, however they were saved: one reader for tables of every format, and one for recordings."""
