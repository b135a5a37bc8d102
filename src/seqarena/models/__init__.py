"""Layers, the stack that holds them, whole networks and pretrained models, and the encoders and heads around them."""
