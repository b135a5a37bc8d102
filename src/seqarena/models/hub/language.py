"""A pretrained causal language model."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from jaxtyping import Int64

from seqarena.core.config import Config
from seqarena.core.model import ModelInput, Predictor
from seqarena.core.signature import Signature
from seqarena.models.hub.source import HubSpec
from seqarena.utils.errors import InputError

_DEFAULT_WINDOW = 1024  # unless the model's own is shorter; a longer one has to be asked for
_DEFAULT_PROBES = 64


class HubTokenizer:
    def __init__(self, tokenizer: Any, size: int, name: str) -> None:
        self._tokenizer = tokenizer
        self.size = size
        start = tokenizer.bos_token_id if tokenizer.bos_token_id is not None else tokenizer.eos_token_id
        if start is None:
            raise InputError(f"{name} has no start or end token, so it is no causal language model. Choose another.")
        self.start: int = start
        plain, special = (tokenizer("a", add_special_tokens=added)["input_ids"] for added in (False, True))
        self.prefix: Sequence[int] = special[: special.index(plain[0])]

    def encode(self, text: str) -> tuple[Int64[np.ndarray, " token"], Int64[np.ndarray, " token"]]:
        # The corpora spell "<unk>" out, and it must stay text even where the tokeniser has such a token.
        encoding = self._tokenizer(
            text, add_special_tokens=False, split_special_tokens=True, return_offsets_mapping=True, verbose=False
        )
        ends = [end for _, end in encoding["offset_mapping"]]
        return np.array(encoding["input_ids"], dtype=np.int64), np.array(ends, dtype=np.int64)

    def decode(self, ids: Sequence[int]) -> str:
        # Alone, a first token may lose its leading space.
        lead, decode = self.encode("a")[0].tolist(), partial(self._tokenizer.decode, clean_up_tokenization_spaces=False)
        return decode([*lead, *ids]).removeprefix(decode(lead))


class HubLanguageModel(HubSpec):
    auto_class = "AutoModelForCausalLM"

    @property
    def preparation(self) -> str:
        return self._tokenizer.backend_tokenizer.to_str()

    @cached_property
    def tokenizer(self) -> HubTokenizer:
        return HubTokenizer(self._tokenizer, self.loaded.vocabulary, self.name)

    @property
    def _longest(self) -> int | None:
        longest = getattr(self.loaded.model.config, "max_position_embeddings", None)
        return longest if longest and longest > 0 else None

    def defaults(self, task_fields: type[Config]) -> dict[str, Any]:
        window = min(self._longest or _DEFAULT_WINDOW, _DEFAULT_WINDOW)
        wanted = {"window": window, "stride": None, "context_probes": _DEFAULT_PROBES}
        return {f"task.{name}": value for name, value in wanted.items() if name in task_fields.model_fields}

    def arguments(self, batch: ModelInput) -> dict[str, Any]:
        options = {"logits_to_keep": batch.keep} if "logits_to_keep" in self.loaded.keywords else {}
        # Padding is on the right, where a causal model never looks, so all of it may be attended to.
        mask = torch.ones_like(batch.inputs)
        return {"input_ids": batch.inputs, "attention_mask": mask, "use_cache": False, **options}

    def build(self, settings: Config, signature: Signature) -> Predictor:
        if self._longest is not None and signature.max_length > self._longest:
            raise InputError(f"{self.name} takes at most {self._longest:,} tokens. Lower task.window to that.")
        return super().build(settings, signature)
