"""MNIST and ImageNet."""
