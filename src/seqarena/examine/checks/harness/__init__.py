"""What the checks are made with: a model as a repeatable function, and ways to perturb its inputs."""
