"""What hub classifiers of text and of images share: their labels are matched to a task's by name."""

import copy
import re
from collections.abc import Sequence
from typing import Any

import torch
from pydantic import field_validator
from torch import Tensor

from seqarena.core.config import Config
from seqarena.core.model import ModelInput, ModelOutput, Predictor, State
from seqarena.core.signature import Classes, Signature
from seqarena.models.heads import RegressionHead
from seqarena.models.hub.source import HubPredictor, HubSpec
from seqarena.utils.errors import InputError, NeedsOtherCommand


class LabelConfig(Config):
    labels: tuple[str, ...] | None = None
    """The task's label for each of the model's outputs, in order; none matches the model's own names."""

    @field_validator("labels", mode="before")
    @classmethod
    def _listed(cls, labels: Any) -> Any:
        return labels.strip("[]").split(",") if isinstance(labels, str) else labels


def plain(name: str) -> str:
    return re.sub(r"[\W_]+", " ", name.lower()).strip()


class Classifier(HubPredictor):
    """`labels` holds the task's label for each output; outputs that share one pool their probability."""

    def __init__(self, model: Any, arguments: Any, labels: Sequence[int] | None) -> None:
        super().__init__(model, arguments)
        if labels is None:
            self.head = RegressionHead.without_weights()
        self.members: Tensor | None
        in_order = labels is None or list(labels) == list(range(len(labels)))
        members = None if in_order or labels is None else torch.tensor(labels) == torch.arange(max(labels) + 1)[:, None]
        self.register_buffer("members", members, persistent=False)

    def forward(self, batch: ModelInput, state: State | None = None) -> ModelOutput:
        logits = self.logits(batch)
        if self.members is not None:
            logits = torch.where(self.members, logits[:, None], -torch.inf).logsumexp(-1)
        return ModelOutput(logits)


class HubClassifier(HubSpec):
    def fields(self, signature: Signature) -> type[Config]:
        return LabelConfig if isinstance(signature.targets, Classes) else Config

    def match(self, names: Sequence[str], classes: Classes) -> list[int] | None:
        """The task's label for each name, or None unless every name and every label has its match."""
        exact = {name: label for label, synonyms in enumerate(classes.names) for name in synonyms}
        loose = {plain(name): label for name, label in exact.items()}
        # Names such as -1 and 1 differ only in what `plain` drops, so they match only as they are spelt.
        unclear = {plain(name) for name, label in exact.items() if loose[plain(name)] != label}
        labels = [
            exact.get(name.strip(), -1 if plain(name) in unclear else loose.get(plain(name), -1)) for name in names
        ]
        return labels if set(labels) == set(range(classes.size)) else None

    def build(self, settings: Config, signature: Signature) -> Predictor:
        """Fine-tuning keeps the model's head where its labels are the task's, and otherwise starts a new one."""
        targets, given = signature.targets, getattr(settings, "labels", None)
        labels = self.match(given or self.loaded.labels, targets) if isinstance(targets, Classes) else None
        fits = labels is not None if isinstance(targets, Classes) else len(self.loaded.labels) == targets.size
        if given and (self.loaded.missing or not fits or len(given) != len(self.loaded.labels)):
            raise self._unmatched(signature)
        if fits and not self.loaded.missing:
            return Classifier(self.whole_model(), self.arguments, labels)
        if not self.trains:
            raise self._unmatched(signature)
        fresh = range(targets.size) if isinstance(targets, Classes) else None
        return Classifier(self._with_new_head(targets.size), self.arguments, fresh)

    def _with_new_head(self, size: int) -> Any:
        model, body = self.loaded.model, f"{self.loaded.model.base_model_prefix}."
        if lacking := [name for name in self.loaded.missing if name.startswith(body) and "pooler" not in name]:
            raise InputError(f"{self.name} lacks weights such as {min(lacking)}. Choose {self.what}.")
        config = copy.deepcopy(model.config)
        config.num_labels = size
        fresh = type(model)(config)
        if not next(fresh.parameters()).is_meta:
            fresh.load_state_dict({k: v for k, v in self.loaded.weights.items() if k.startswith(body)}, strict=False)
        return fresh

    def _unmatched(self, signature: Signature) -> InputError:
        train = f"fine-tune it with: seqarena run TASK {self.name}"
        if self.loaded.missing:
            return NeedsOtherCommand(f"{self.name} has no trained classifier. Leave model.labels out, and {train}")
        own = f"{self.name} has the {len(self.loaded.labels):,} labels {_listed(self.loaded.labels)}"
        if not isinstance(signature.targets, Classes):
            return NeedsOtherCommand(f"{own}, and this task wants a number. Choose another model, or {train}")
        wanted = [synonyms[0] for synonyms in signature.targets.names]
        return NeedsOtherCommand(
            f"{own}, and the task has {_listed(wanted)}. They are never matched by position. Give the task's label "
            f"for each of the model's, in its order, with --set model.labels=A,B; or {train}"
        )


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f"'{name}'" for name in names[:4]) + (" and more" if len(names) > 4 else "")
