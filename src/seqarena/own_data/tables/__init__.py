"""From a user's table to sequences or texts: what each column is for."""
