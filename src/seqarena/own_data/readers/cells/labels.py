"""The order of labels."""

from seqarena.utils.natural_order import in_natural_order

__all__ = ["in_natural_order"]
