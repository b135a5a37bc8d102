"""A pretrained causal language model, from the Hugging Face hub or a local folder. It runs no remote code."""

import inspect
import sys
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Int64
from torch import Tensor
from torch.nn import functional

from seqarena.core.errors import InputError, describe, missing_extra
from seqarena.core.hashing import fingerprint
from seqarena.core.predictor import Architecture, Features, Head, Predictor, Query, State
from seqarena.core.registry import PRETRAINED_PREFIX
from seqarena.core.settings import Settings
from seqarena.core.signature import Signature
from seqarena.ops.linear import RoutedProducts

_DEFAULT_WINDOW = 1024  # unless the model's own is shorter; a longer one has to be asked for
_DEFAULT_PROBES = 64
Logits = Float[Tensor, "target size"]


class HubTokenizer:
    def __init__(self, tokenizer: Any, size: int, name: str) -> None:
        self._tokenizer = tokenizer
        self.size = size
        start = tokenizer.bos_token_id if tokenizer.bos_token_id is not None else tokenizer.eos_token_id
        if start is None:
            raise InputError(f"{name} has no start or end token, so it is no causal language model. Choose another.")
        self.start: int = start
        plain, special = (tokenizer("a", add_special_tokens=added)["input_ids"] for added in (False, True))
        if not plain:
            raise InputError(f"{name} has no usable tokeniser. Save the tokeniser beside the model.")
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
        whole, lead = (self._tokenizer.decode(part, clean_up_tokenization_spaces=False) for part in self._after(ids))
        return whole.removeprefix(lead)

    def _after(self, ids: Sequence[int]) -> tuple[list[int], list[int]]:
        lead = self.encode("a")[0].tolist()
        return [*lead, *ids], lead


class LogitsHead(Head):
    """The model's own head has run already, since some models scale or cap their logits after it."""

    def forward(self, hidden: Logits) -> Logits:
        return hidden.log_softmax(-1)

    def loss(self, hidden: Logits, targets: Int64[Tensor, " target"]) -> Float[Tensor, " target"]:
        return functional.cross_entropy(hidden, targets, reduction="none")

    def answer(self, hidden: Logits) -> Int64[Tensor, " target"]:
        return hidden.argmax(-1)


class CausalLanguageModel(Predictor):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.head = LogitsHead()
        self._skips_logits = "logits_to_keep" in inspect.signature(model.forward).parameters

    def forward(self, query: Query, state: State | None = None) -> Features:
        options = {"logits_to_keep": query.keep} if self._skips_logits else {}
        # Padding is on the right, where a causal model never looks, so all of it may be attended to.
        mask = torch.ones_like(query.inputs)
        with RoutedProducts():
            logits = self.model(input_ids=query.inputs, attention_mask=mask, use_cache=False, **options).logits
        return Features(query.read(logits))


class Pretrained(Architecture):
    family = "pretrained"
    pretrained = True

    def __init__(self, name: str) -> None:
        self.name = name
        self._source = name.removeprefix(PRETRAINED_PREFIX)
        folder = Path(self._source).expanduser()
        if folder.is_dir():
            self._source = str(folder.resolve())
        elif not self._source or self._source.startswith((".", "/", "~")) or self._source.count("/") > 1:
            raise InputError(f"The folder '{self._source}' does not exist. Give a model's folder, or hf:owner/name.")
        self.reference = PRETRAINED_PREFIX + self._source

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        try:
            import transformers
        except ImportError:
            raise missing_extra("hf", "A pretrained model") from None
        if not sys.stderr.isatty():
            transformers.logging.disable_progress_bar()
        try:
            model, report = transformers.AutoModelForCausalLM.from_pretrained(
                self._source,
                trust_remote_code=False,
                use_safetensors=True,
                dtype=torch.float32,
                output_loading_info=True,
            )
            tokenizer = transformers.AutoTokenizer.from_pretrained(self._source, trust_remote_code=False)
        except Exception as error:  # the hub's client and transformers raise many kinds
            raise InputError(
                f"{self.name} could not be loaded ({describe(error)[:200]}). Check the name and the network. It must "
                "be a causal language model with safetensors weights that needs no code of its own."
            ) from None
        if report["missing_keys"]:
            raise InputError(
                f"{self.name} lacks weights such as {min(report['missing_keys'])}, which would be left random. "
                "Choose a model that was saved as a causal language model."
            )
        if not tokenizer.is_fast:
            raise InputError(f"The tokeniser of {self.name} gives no offsets. Choose a model with a tokenizer.json.")
        return model, tokenizer

    @cached_property
    def version(self) -> str:  # type: ignore[override]
        """A hash of the content: a name on the hub, or a folder, may come to hold something else."""
        model, tokenizer = self._loaded
        weights = (tensor.cpu().numpy() for tensor in model.state_dict().values())
        config = {k: v for k, v in model.config.to_dict().items() if not k.startswith(("_", "transformers"))}
        return fingerprint(repr(sorted(config.items())), tokenizer.backend_tokenizer.to_str(), *weights)

    @cached_property
    def tokenizer(self) -> HubTokenizer:
        model, tokenizer = self._loaded
        return HubTokenizer(tokenizer, model.get_input_embeddings().num_embeddings, self.name)

    @property
    def _longest(self) -> int | None:
        longest = getattr(self._loaded[0].config, "max_position_embeddings", None)
        return longest if longest and longest > 0 else None

    def defaults(self, task_fields: type[Settings]) -> dict[str, Any]:
        window = min(self._longest or _DEFAULT_WINDOW, _DEFAULT_WINDOW)
        wanted = {"window": window, "stride": None, "context_probes": _DEFAULT_PROBES}
        return {f"task.{name}": value for name, value in wanted.items() if name in task_fields.model_fields}

    def fields(self, signature: Signature) -> type[Settings]:
        return Settings

    def build(self, settings: Settings, signature: Signature) -> Predictor:
        if self._longest is not None and signature.max_length > self._longest:
            raise InputError(f"{self.name} takes at most {self._longest:,} tokens. Lower task.window to that.")
        return CausalLanguageModel(self._loaded[0])
