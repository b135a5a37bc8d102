"""Enters one layer against the stored baselines of the suite arena."""
