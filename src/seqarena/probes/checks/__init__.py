"""The checks of `seqarena check`, some of which runs make too. Each takes a `Subject` and gives a `Finding`."""
