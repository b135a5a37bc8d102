"""Where runs are carried out: in this process, in local workers, on Ray or on Slurm."""
