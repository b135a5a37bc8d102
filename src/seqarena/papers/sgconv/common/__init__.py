"""What the benchmarks of this paper share."""
