"""The fields that every network has."""

from pydantic import Field

from seqarena.core.config import Config, Probability

MAX_WIDTH = 16_384


class NetworkConfig(Config):
    width: int = Field(64, ge=1, le=MAX_WIDTH)
    """The hidden width; --params sets it."""
    dropout: Probability = 0.0
    """Dropout between layers."""
