"""Pretrained encoders of text and classifiers of images."""
