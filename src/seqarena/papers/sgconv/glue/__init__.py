"""GLUE (Wang et al. 2019), and submissions to its server."""
