"""The TCN and the recurrent networks that the paper holds it against."""
