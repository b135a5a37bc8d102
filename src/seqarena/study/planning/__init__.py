"""Turns an Entrant into a Plan: the model's size, its budget, and equal terms for all entrants."""
