"""From a table to sequences or texts: what each column is for, and how the rows are split."""
