"""Layers whose state is linear in the state before, so that they train in parallel and decode at a fixed cost."""
