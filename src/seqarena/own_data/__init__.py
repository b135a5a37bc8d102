"""A wing: a user's tables, series, texts and recordings as tasks, and the scoring of predictions made elsewhere."""
