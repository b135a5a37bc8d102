"""The one way from a user's file to typed columns, for data to train on and for predictions alike."""
