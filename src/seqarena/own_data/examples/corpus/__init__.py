"""A user's corpus, from the files in which they hold it to three splits of stored text."""
