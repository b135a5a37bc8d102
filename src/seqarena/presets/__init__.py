"""Settings and published results as TOML, and the rules for layering them."""
