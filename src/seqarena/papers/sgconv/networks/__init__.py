"""SGConv, and the networks that the paper holds it against."""
