"""Holds a user's layer to the contract, whatever its arguments and its way of being called."""
