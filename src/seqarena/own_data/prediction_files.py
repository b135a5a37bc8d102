"""The hooks of --save-predictions."""

from seqarena.own_data.export.predictions import require_savable, save_predictions

__all__ = ["require_savable", "save_predictions"]
