"""A pretrained causal language model."""

from functools import cached_property
from typing import Any

import torch

from seqarena.core.config import Config
from seqarena.core.model import ModelInput, Predictor
from seqarena.core.signature import Signature
from seqarena.datasets.text.subwords import Subwords
from seqarena.models.hub.source import HubSpec
from seqarena.utils.errors import InputError

_DEFAULT_WINDOW = 1024  # unless the model's own is shorter; a longer one has to be asked for
_DEFAULT_PROBES = 64


class HubLanguageModel(HubSpec):
    auto_class = "AutoModelForCausalLM"

    @property
    def preparation(self) -> str:
        return self._tokenizer.backend_tokenizer.to_str()

    @cached_property
    def tokenizer(self) -> Subwords:
        own = self._tokenizer
        start = own.bos_token_id if own.bos_token_id is not None else own.eos_token_id
        if start is None:
            raise InputError(
                f"{self.name} has no start or end token, so it is no causal language model. Choose another."
            )
        plain, special = (own("a", add_special_tokens=added)["input_ids"] for added in (False, True))
        prefix = special[: special.index(plain[0])]
        return Subwords(self.preparation, start, own.eos_token_id, self.loaded.vocabulary, prefix)

    @property
    def longest(self) -> int | None:
        longest = getattr(self.loaded.model.config, "max_position_embeddings", None)
        return longest if longest and longest > 0 else None

    def defaults(self, task_fields: type[Config]) -> dict[str, Any]:
        window = min(self.longest or _DEFAULT_WINDOW, _DEFAULT_WINDOW)
        wanted = {"window": window, "stride": None, "context_probes": _DEFAULT_PROBES}
        return {f"task.{name}": value for name, value in wanted.items() if name in task_fields.model_fields}

    def arguments(self, batch: ModelInput) -> dict[str, Any]:
        options = {"logits_to_keep": batch.keep} if "logits_to_keep" in self.loaded.keywords else {}
        # Padding is on the right, where a causal model never looks, so all of it may be attended to.
        mask = torch.ones_like(batch.inputs)
        return {"input_ids": batch.inputs, "attention_mask": mask, "use_cache": False, **options}

    def build(self, settings: Config, signature: Signature) -> Predictor:
        if self.longest is not None and signature.max_length > self.longest:
            raise InputError(f"{self.name} takes at most {self.longest:,} tokens. Lower task.window to that.")
        return super().build(settings, signature)
