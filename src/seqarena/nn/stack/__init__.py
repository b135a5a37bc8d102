"""The residual blocks in which every layer stands, built-in or a user's."""
