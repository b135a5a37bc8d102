"""ListOps and Pathfinder, drawn by the published rules."""
