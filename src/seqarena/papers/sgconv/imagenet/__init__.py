"""ImageNet-1k (Russakovsky et al. 2015)."""
