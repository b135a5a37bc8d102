"""Speech Commands (Warden 2018)."""
