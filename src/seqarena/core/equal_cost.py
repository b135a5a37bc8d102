"""When two costs count as equal. The planner aims for it, and a report's audit demands it."""

SIZE_TOLERANCE = 0.05
"""How far from the size asked for a model may be."""
_MAX_RATIO = round((1 + SIZE_TOLERANCE) / (1 - SIZE_TOLERANCE), 2)  # of two that are each that near to one target


def about_equal(*costs: float) -> bool:
    """Of parameters, training targets or seconds."""
    return not costs or max(costs) <= _MAX_RATIO * min(costs)


def is_near(parameters: int, target: int) -> bool:
    return abs(parameters - target) <= SIZE_TOLERANCE * target
