"""Uses a finished run: rebuilds it, scores it again and asks it for answers."""
