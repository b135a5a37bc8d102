"""Scaling studies: each layer's curve of loss against cost, and what one saves against another."""
