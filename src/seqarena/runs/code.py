"""What a record keeps of a model's code, by which a change to it is noticed."""

import math

from seqarena.runs.result import RecordPart


class Fingerprint(RecordPart):
    """What a model computed from fixed inputs. Machines round differently, so it is compared and never hashed."""

    values: list[float]
    """Empty if the model failed."""
    tolerance: float

    def matches(self, other: "Fingerprint") -> bool:
        limit = min(self.tolerance, other.tolerance)
        pairs = zip(self.values, other.values, strict=True)
        return len(self.values) == len(other.values) and all(math.isclose(a, b, abs_tol=limit) for a, b in pairs)


class Code(RecordPart):
    """What a model's code consisted of, and what it did with the run's settings."""

    files: dict[str, str] = {}
    """The digests of a user's layer's own modules and files of settings."""
    packages: dict[str, str] = {}
    """The versions of the installed packages that those import."""
    untrained: Fingerprint
    trained: Fingerprint | None = None
    """After a few steps of training."""
    at_lengths: dict[str, Fingerprint] = {}
    """At the lengths of the task, such as "200", or "96x32" for 32 pieces with a carried state. From format 3 on."""
    needs_all_lengths: bool = False
    """For a user's layer, which has no version number to announce a change at a length that a record lacks."""
    unknown: str | None = None
    """Where a probe failed: a random name, which only the runs of one command share."""

    def changed_files(self, files: dict[str, str]) -> list[str]:
        """A file that only one side has used proves nothing: the other may have had its content in memory."""
        return sorted(name for name, digest in files.items() if self.files.get(name, digest) != digest)

    def same_source(self, other: "Code") -> bool:
        upgraded = any(self.packages.get(name, version) != version for name, version in other.packages.items())
        return not upgraded and not self.changed_files(other.files)

    def behaves_like(self, other: "Code") -> bool:
        """For two models of the same settings, as far as both could be probed."""
        pairs = [(self.untrained, other.untrained), (self.trained, other.trained)]
        pairs += [(each, other.at_lengths.get(span)) for span, each in self.at_lengths.items()]
        return all(a.matches(b) for a, b in pairs if a and b and a.values and b.values)

    def agrees_with(self, other: "Code") -> bool:
        """Whether nothing tells them apart."""
        return self.same_source(other) and self.behaves_like(other)

    def matches(self, other: "Code") -> bool:
        """Whether, beyond that, enough is known of both for a run of one to stand for a run of the other."""
        sides = ((self, other), (other, self))
        covered = all(a.at_lengths.keys() <= b.at_lengths.keys() for a, b in sides if a.needs_all_lengths)
        as_known = self.unknown == other.unknown and bool(self.untrained.values) == bool(other.untrained.values)
        return covered and as_known and self.agrees_with(other)
