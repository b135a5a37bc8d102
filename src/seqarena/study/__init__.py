"""From what a user asked for to finished runs: ExperimentConfig → RunSpec → Plan → RunRecord."""
