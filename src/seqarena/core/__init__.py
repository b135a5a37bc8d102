"""Contracts, settings, the registry and errors: what every other package builds on."""
