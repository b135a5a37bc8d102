"""Splits a user's examples so that nothing leaks from training into a score."""
