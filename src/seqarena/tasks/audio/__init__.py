"""Music and speech."""
