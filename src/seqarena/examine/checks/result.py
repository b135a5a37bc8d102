"""What one check found."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class CheckResult:
    passed: bool | None
    """None where the check does not apply."""
    detail: str
    """Goes on from the model's name, as in "sees the future: ..."."""
    cause: str = ""
    """For a failure: the likely cause and the fix, in whole sentences."""
    evidence: Mapping[str, Any] = field(default_factory=dict)

    @property
    def failed(self) -> bool:
        return self.passed is False

    def about(self, name: str) -> str:
        return f"{name} {self.detail}. {self.cause}".strip()
