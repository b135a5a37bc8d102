"""The training loop, evaluation, optimisers and checkpoints. Names no task or model."""
