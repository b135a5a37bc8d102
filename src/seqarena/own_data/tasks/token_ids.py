"""Language modelling on a user's token ids."""

from collections.abc import Sequence
from functools import cached_property

from seqarena.core.metric import Metric
from seqarena.datasets.text.subwords import learnt_size
from seqarena.metrics.language import BITS_PER_BYTE, NLL, PERPLEXITY
from seqarena.own_data.examples.corpus.id_files import USUAL_ENDS
from seqarena.own_data.tasks.corpus import IdsConfig, OwnCorpus
from seqarena.tasks.text.token_ids import BareIds, TokenizerIds
from seqarena.tasks.text.tokenizers import Lexicon, SubwordLexicon, TrainingLexicon
from seqarena.utils.errors import InputError


class OwnIds(OwnCorpus):
    config_class = IdsConfig
    unit = "character"
    metrics = (NLL, PERPLEXITY)
    metrics_compare = reads_ids = True
    input_form = "token ids, as in 17 4 93; or any text, if the run has a tokeniser"

    def metrics_for_tokenizer(self) -> Sequence[Metric]:
        return BITS_PER_BYTE, NLL, PERPLEXITY

    @cached_property
    def _known(self) -> Lexicon | None:
        """The lexicon that weights bring, or that the user names."""
        name, found = self.settings.tokenizer, self.brought_lexicon()
        if found is None and name is not None and not learnt_size(name):
            return SubwordLexicon.named(name, self.training_text, None)
        is_learnt = isinstance(found, SubwordLexicon) and learnt_size(found.name)
        if isinstance(found, TrainingLexicon) or is_learnt or (found is None and name):
            raise InputError(
                f"{self._files.path.name} holds token ids, which are not those of symbols that seqarena learns from a "
                "text. Give the text, or train with the tokeniser that made them, as in task.tokenizer=hf:NAME."
            )
        return found

    @property
    def _end_among_ids(self) -> int | None:
        return self._known.end if isinstance(self._known, SubwordLexicon) else None

    @property
    def _modelled(self) -> str:
        if self.reads_subwords:
            return "read as those of " + (self.settings.tokenizer or "the model's tokeniser")
        return "scored per token (for bits per byte, name their tokeniser: --set task.tokenizer=hf:NAME)"

    @cached_property
    def lexicon(self) -> Lexicon:
        known, found = self._known, self._corpus.found
        assert found.highest_id is not None
        highest = max(found.highest_id, found.separator or 0)
        if known is not None and highest >= known.size:
            raise InputError(
                f"{self._files.path.name} has the token id {highest:,}, and the model or its tokeniser has only "
                f"{known.size:,} tokens. Give the ids of that tokeniser, or name the one that made these."
            )
        guessed = None if self.settings.marking_id is not None else USUAL_ENDS.get(found.separator or 0)
        if guessed and isinstance(known, SubwordLexicon) and not known.tokenizer.is_special(found.separator or 0):
            raise InputError(
                f"{self._files.path.name} parts its documents with {found.separator}, as {guessed}'s tokeniser does, "
                "and in this one that is text. Name the one that made these ids, or set task.separator=none."
            )
        end = highest + 1 if found.separator is None else found.separator
        lexicon = TokenizerIds(known, found.separator) if isinstance(known, SubwordLexicon) else known
        lexicon = lexicon or BareIds(max(highest, end) + 1, end)
        return lexicon if self.weights_bring_symbols else lexicon.counted(self.training_text())

    def tokens_spell_out(self, split: str) -> bool:
        return False
