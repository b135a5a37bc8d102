"""Kaiser and Sutskever (2015), arXiv:1511.08228: the Neural GPU's generalisation to longer inputs."""
