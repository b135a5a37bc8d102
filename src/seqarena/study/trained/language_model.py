"""A trained language model as a plain module, with its tokeniser."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import SupportsInt

from jaxtyping import Float, Int
from torch import Tensor, nn

from seqarena.core.model import ModelInput, Predictor
from seqarena.examine.checks.preflight import check_after_training
from seqarena.plugins.dependencies import imports_restored
from seqarena.plugins.loading import Plugin
from seqarena.study.trained.evaluation import Trained
from seqarena.tasks.text.language_modelling import LanguageModelling
from seqarena.tasks.text.token_ids import BareIds
from seqarena.tasks.text.tokenizers import Lexicon, SubwordLexicon
from seqarena.utils.errors import InputError


class Tokenizer:
    """From text to a run's token ids, and back."""

    def __init__(self, lexicon: Lexicon) -> None:
        self.lexicon = lexicon
        self.vocab_size = lexicon.size
        self.bos_token_id = lexicon.start
        """Stands before a text's first token, so that this can be predicted too."""
        self.eos_token_id = lexicon.tokenizer.end if isinstance(lexicon, SubwordLexicon) else None
        """Ends a document. Vocabularies of words or characters have none."""

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        """The special token is the start symbol of words or characters, or what a pretrained model's tokeniser adds."""
        return self.lexicon.encode(text)[0 if add_special_tokens else len(self.lexicon.encode("")) :].tolist()

    def decode(self, ids: Iterable[SupportsInt]) -> str:
        return self.lexicon.decode(list(map(int, ids)))


class LanguageModel(nn.Module):
    """From token ids to the logits of each next token. They are normalised, and so are log-probabilities too.

    Pad on the right, with any id: no output depends on a later input.
    """

    def __init__(self, predictor: Predictor, window: int, plugins: Sequence[Plugin] = ()) -> None:
        super().__init__()
        self.predictor = predictor
        self.window = window
        """The length at which it was trained."""
        self._own_imports = _imports_of(plugins)

    def forward(self, input_ids: Int[Tensor, "batch length"]) -> Float[Tensor, "batch length vocabulary"]:
        if input_ids.ndim != 2 or not input_ids.numel() or input_ids.is_floating_point():
            raise InputError(
                f"The input is {input_ids.dtype} of shape {tuple(input_ids.shape)}. Give token ids of shape "
                "(batch, length), as in torch.tensor([tokenizer.encode(text)])."
            )
        everywhere = ModelInput(input_ids.long(), None, None, input_ids.shape[1], None)
        return self.predictor.head(self.hidden(everywhere)).unflatten(0, input_ids.shape)

    def hidden(self, batch: ModelInput) -> Float[Tensor, "target width"]:
        with self._own_imports():
            return self.predictor(batch).hidden


def _imports_of(plugins: Sequence[Plugin]) -> Callable[[], AbstractContextManager[None]]:
    """A user's layer may import its neighbours as it runs, and those are no part of the caller's modules."""

    @contextmanager
    def own_imports() -> Iterator[None]:
        with imports_restored():
            for plugin in plugins:
                plugin.activate()
            yield

    return own_imports if plugins else nullcontext


def language_model(trained: Trained) -> tuple[LanguageModel, Tokenizer | None]:
    plan = trained.plan
    if not isinstance(plan.task, LanguageModelling):
        raise InputError(
            f"This run was trained on {plan.task_name}, so it is no language model. Give a run on running text, or "
            "ask this one for its answers with predict."
        )
    predictor = trained.predictor()
    check_after_training(predictor, plan.architecture, plan.task, trained.device)
    model = LanguageModel(predictor, plan.task.settings.window, plan.architecture.plugins)
    return model.eval(), None if isinstance(plan.task.lexicon, BareIds) else Tokenizer(plan.task.lexicon)
