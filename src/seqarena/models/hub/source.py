"""Loading a pretrained model, and what every adapter shares."""

import copy
import inspect
import sys
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar

import torch
from jaxtyping import Float
from torch import Tensor

from seqarena.core.config import Config
from seqarena.core.model import ModelInput, ModelOutput, ModelSpec, Predictor, State
from seqarena.core.registry import PRETRAINED_PREFIX
from seqarena.core.signature import Signature
from seqarena.models.heads import LogitsHead
from seqarena.nn.kernels.linear import RoutedProducts
from seqarena.utils.errors import InputError, describe, missing_extra
from seqarena.utils.hashing import fingerprint

_WEIGHTS = ("model.safetensors", "model.safetensors.index.json")


@dataclass(frozen=True)
class Loaded:
    model: Any
    missing: frozenset[str]
    """The weights that the files lack, which are therefore random."""

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the content: a name on the hub, or a folder, may come to hold something else."""
        weights = (tensor.cpu().numpy() for name, tensor in self.weights.items())
        config = {k: v for k, v in self.model.config.to_dict().items() if not k.startswith(("_", "transformers"))}
        return fingerprint(repr(sorted(config.items())), *weights)

    @cached_property
    def keywords(self) -> frozenset[str]:
        """Those that its `forward` takes."""
        return frozenset(inspect.signature(self.model.forward).parameters)

    @property
    def vocabulary(self) -> int:
        return self.model.get_input_embeddings().num_embeddings

    @property
    def labels(self) -> list[str]:
        return [self.model.config.id2label[index] for index in range(self.model.config.num_labels)]

    @property
    def weights(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in self.model.state_dict().items() if name not in self.missing}


class HubSource:
    def __init__(self, name: str) -> None:
        self.name = name
        self.location = name.removeprefix(PRETRAINED_PREFIX)
        folder = Path(self.location).expanduser()
        if folder.is_dir():
            self.location = str(folder.resolve())
        elif not self.location or self.location.startswith((".", "/", "~")) or self.location.count("/") > 1:
            raise InputError(f"The folder '{self.location}' does not exist. Give a model's folder, or hf:owner/name.")
        self.reference = PRETRAINED_PREFIX + self.location

    @contextmanager
    def opening(self, what: str) -> Iterator[Any]:
        """Yield `transformers`, and blame this model for what goes wrong. `what` is what the model must be."""
        try:
            import transformers
        except ImportError:
            raise missing_extra("hf", "A pretrained model") from None
        if not sys.stderr.isatty():
            transformers.logging.disable_progress_bar()
        verbosity = transformers.logging.get_verbosity()
        transformers.logging.set_verbosity_error()  # its table of missing weights; we act on those ourselves
        try:
            with torch.device("cpu"), torch.random.fork_rng(devices=[]):  # loading must not move a run's seed
                yield transformers
        except Exception as error:  # the hub's client and transformers raise many kinds
            raise InputError(
                f"{self.name} could not be loaded ({describe(error)[:200]}). Check the name and the network. It must "
                f"be {what} with safetensors weights that needs no code of its own."
            ) from None
        finally:
            transformers.logging.set_verbosity(verbosity)

    def model(self, auto_class: str, what: str) -> Loaded:
        with self.opening(what) as transformers:
            transformers.AutoConfig.from_pretrained(self.location, trust_remote_code=False)  # for a wrong name's error
            # Asked for safetensors that a repository lacks, transformers has a service open a pull request there.
            look = partial(transformers.utils.cached_file, self.location, _raise_exceptions_for_missing_entries=False)
            has_weights = any(map(look, _WEIGHTS))
        if not has_weights:
            raise InputError(
                f"{self.name} could not be loaded: it has no safetensors weights, and other formats can run code. If "
                "you trust it, load it with transformers, call save_pretrained, and name that folder: hf:./FOLDER."
            )
        with self.opening(what) as transformers:
            model, report = getattr(transformers, auto_class).from_pretrained(
                self.location,
                trust_remote_code=False,
                use_safetensors=True,
                dtype=torch.float32,
                output_loading_info=True,
            )
        return Loaded(model, frozenset(report["missing_keys"]))

    def tokenizer(self, what: str) -> Any:
        with self.opening(what) as transformers:
            tokenizer = transformers.AutoTokenizer.from_pretrained(self.location, trust_remote_code=False)
        if not tokenizer.is_fast:
            raise InputError(f"The tokeniser of {self.name} gives no offsets. Choose a model with a tokenizer.json.")
        only_special = len(tokenizer) <= len(tokenizer.all_special_ids)
        if only_special or not tokenizer("a", add_special_tokens=False)["input_ids"]:
            raise InputError(f"{self.name} has no usable tokeniser. Save the tokeniser beside the model.")
        return tokenizer


class HubSpec(ModelSpec):
    """A hub model in one role. Unless it `trains`, it is scored as it is, and no weight may be missing."""

    family = "pretrained"
    needs = ("train.lr",)
    pretrained = True
    auto_class: ClassVar[str]

    def __init__(self, source: HubSource, what: str, trains: bool) -> None:
        self.source, self.what, self.trains = source, what, trains
        self.name, self.reference, self.origin = source.name, source.reference, source.name

    @cached_property
    def loaded(self) -> Loaded:
        return self.source.model(self.auto_class, self.what)

    @cached_property
    def _tokenizer(self) -> Any:
        return self.source.tokenizer(self.what)

    @abstractmethod
    def arguments(self, batch: ModelInput) -> dict[str, Any]:
        """The keyword arguments of the model's `forward`."""

    @property
    @abstractmethod
    def preparation(self) -> str:
        """Its tokeniser or preprocessing, written out."""

    @cached_property
    def version(self) -> str:  # type: ignore[override]
        return fingerprint(self.loaded.fingerprint, self.preparation)

    def fields(self, signature: Signature) -> type[Config]:
        return Config

    def build(self, settings: Config, signature: Signature) -> Predictor:
        return HubPredictor(self.whole_model(), self.arguments)

    def whole_model(self) -> Any:
        """With every weight from the files. One that trains is a copy, so that each seed starts alike."""
        if self.loaded.missing:
            raise InputError(
                f"{self.name} lacks weights such as {min(self.loaded.missing)}, which would be left random. "
                f"Choose a model that was saved as {self.what}."
            )
        return copy.deepcopy(self.loaded.model) if self.trains else self.loaded.model


class HubPredictor(Predictor):
    """Reads a hub model's logits at the targets' positions. `arguments` gives the keywords of its `forward`."""

    def __init__(self, model: Any, arguments: Callable[[ModelInput], dict[str, Any]]) -> None:
        super().__init__()
        self.model, self.arguments, self.head = model, arguments, LogitsHead()

    def logits(self, batch: ModelInput) -> Float[Tensor, "batch ... size"]:
        with RoutedProducts():
            return self.model(**self.arguments(batch)).logits

    def forward(self, batch: ModelInput, state: State | None = None) -> ModelOutput:
        return ModelOutput(batch.read(self.logits(batch)))
