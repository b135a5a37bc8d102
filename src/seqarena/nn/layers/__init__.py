"""The built-in layers, one file each. Where a layer's paper has a network, that is in its file too."""
