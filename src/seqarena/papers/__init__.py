"""A wing: the evaluations of three papers, a folder each."""
