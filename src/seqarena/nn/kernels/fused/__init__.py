"""Loops over time for a CPU, compiled by Numba. Only `dispatch` may be imported before a kernel is needed."""
