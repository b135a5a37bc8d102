"""How the Neural GPU and the DNGPU are trained, beyond the recipe that every model has."""
