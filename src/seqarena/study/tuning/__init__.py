"""The search of the learning rate, and the wider one of --trials."""
