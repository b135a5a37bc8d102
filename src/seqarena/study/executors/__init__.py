"""Where runs train: in this process, in local workers, on Ray or on Slurm."""
