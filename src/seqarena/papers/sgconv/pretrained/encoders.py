"""Pretrained encoders of text: as classifiers, and as masked language models."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from seqarena.core.config import Config
from seqarena.core.model import ModelInput
from seqarena.core.signature import Signature
from seqarena.models.hub.source import HubSpec
from seqarena.nn.kernels.padding import real_positions
from seqarena.papers.sgconv.pretrained.classifier import HubClassifier
from seqarena.utils.errors import InputError
from seqarena.utils.hashing import fingerprint


class HubPairTokenizer:
    def __init__(self, tokenizer: Any, size: int) -> None:
        self._tokenizer, self.size, self.mask = tokenizer, size, tokenizer.mask_token_id
        self.unknown = tokenizer.unk_token_id
        self.written = tokenizer.backend_tokenizer.to_str()  # before a call has set its truncation
        self.description = f"{size:,} pieces of a pretrained model [{fingerprint(self.written)[:6]}]"

    def _encode(self, *texts: Sequence[str], **options: Any) -> Any:
        # A text that spells "[SEP]" out stays text.
        return self._tokenizer(*map(list, texts), split_special_tokens=True, verbose=False, **options)

    def pieces(self, words: Sequence[str]) -> Sequence[Sequence[int]]:
        return self._encode([f" {word}" for word in words], add_special_tokens=False)["input_ids"]

    def rows(self, texts: Sequence[Sequence[str]], length: int) -> Sequence[tuple[Sequence[int], Sequence[int], bool]]:
        sides = list(zip(*texts, strict=True))
        whole = self._encode(*sides, return_token_type_ids=True)
        rows = [(*row, False) for row in zip(whole["input_ids"], whole["token_type_ids"], strict=True)]
        for index in [index for index, row in enumerate(rows) if len(row[0]) > length]:
            cut = self._encode(*zip(texts[index]), return_token_type_ids=True, truncation=True, max_length=length)
            rows[index] = (cut["input_ids"][0], cut["token_type_ids"][0], True)
        return rows

    @property
    def frame(self) -> tuple[Sequence[int], Sequence[int]]:
        (plain,), (framed,) = (self._encode(["a"], add_special_tokens=added)["input_ids"] for added in (False, True))
        start = framed.index(plain[0])
        return framed[:start], framed[start + len(plain) :]


class HubEncoder(HubSpec):
    @cached_property
    def pair_tokenizer(self) -> HubPairTokenizer:
        return HubPairTokenizer(self._tokenizer, self.loaded.vocabulary)

    @property
    def preparation(self) -> str:
        return self.pair_tokenizer.written

    def require_suited_to(self, signature: Signature) -> None:
        config = self.loaded.model.config
        if config.pad_token_id is None:
            raise InputError(f"{self.name} has no padding token, so it is no encoder. Choose one such as BERT.")
        longest = min(getattr(config, "max_position_embeddings", None) or 2**62, self._tokenizer.model_max_length)
        if signature.max_length > longest:
            raise InputError(f"{self.name} takes at most {longest:,} tokens. Lower task.length to that.")

    @cached_property
    def _takes_segments(self) -> bool:
        return "token_type_ids" in self.loaded.keywords and getattr(self.loaded.model.config, "type_vocab_size", 0) > 1

    def arguments(self, batch: ModelInput) -> dict[str, Tensor]:
        real = torch.ones_like(batch.inputs, dtype=torch.bool)
        if batch.lengths is not None:
            real = real_positions(batch.lengths, batch.inputs.shape[1])
        # Some models find positions, or the end of the text, by looking for their own padding token.
        ids = batch.inputs.where(real, self.loaded.model.config.pad_token_id)
        segments = {"token_type_ids": batch.segments} if self._takes_segments and batch.segments is not None else {}
        return {"input_ids": ids, "attention_mask": real.long(), **segments}


class HubTextClassifier(HubEncoder, HubClassifier):
    auto_class = "AutoModelForSequenceClassification"

    def defaults(self, task_fields: type[Config]) -> dict[str, Any]:
        """A model that was trained elsewhere knows nothing of the task's scaling of targets."""
        return {"task.standardise": False} if "standardise" in task_fields.model_fields and not self.trains else {}


class HubMaskedModel(HubEncoder):
    auto_class = "AutoModelForMaskedLM"
