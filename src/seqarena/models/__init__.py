"""One file for each architecture, and the encoders and heads around them."""
