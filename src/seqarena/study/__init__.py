"""From what a user asked for to finished runs: Request → Entrant → Plan → RunRecord."""
