"""The run record and the folder that holds it."""
