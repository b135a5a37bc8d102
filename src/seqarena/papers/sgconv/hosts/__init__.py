"""BERT, Transformer-XL and ConvNeXt, each of which takes any layer."""
