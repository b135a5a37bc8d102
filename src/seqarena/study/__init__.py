"""From a request to finished runs: planning, sizing, running and statistics."""
