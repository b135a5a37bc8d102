"""A tokeniser from the hub or from a file."""

import json
from contextlib import suppress
from pathlib import Path

import tokenizers
from tokenizers import decoders, models

from seqarena.core.registry import PRETRAINED_PREFIX
from seqarena.datasets.io.reading import read_text
from seqarena.datasets.text.subwords import FORMS, Bytes, Subwords
from seqarena.datasets.text.vocabulary import END_OF_TEXT
from seqarena.utils.errors import InputError, describe

_USUAL_ENDS = (END_OF_TEXT, "<|end_of_text|>", "</s>", "<eos>", "[EOS]", "[SEP]")


def open_tokenizer(name: str) -> Subwords:
    """Any that is not learnt."""
    if name == "bytes":
        return Bytes()
    path = _from_hub(name.removeprefix(PRETRAINED_PREFIX)) if name.startswith(PRETRAINED_PREFIX) else Path(name)
    file = path / "tokenizer.json" if path.is_dir() else path
    if not file.is_file():
        raise InputError(f"There is no file {file}. task.tokenizer takes {FORMS}.")
    try:
        backend = tokenizers.Tokenizer.from_str(read_text(file))
    except Exception as error:  # tokenizers raises nothing narrower
        raise InputError(
            f"{file} is no tokenizer.json of the library tokenizers. Convert it with transformers' AutoTokenizer and "
            "save_pretrained."
        ) from error
    special = [token.content for token in backend.get_added_tokens_decoder().values() if token.special]
    end = next((token for token in (_declared_end(file), *_USUAL_ENDS) if token in special), END_OF_TEXT)
    backend.add_special_tokens([] if end in special else [end])
    if backend.decoder is None and (decoder := _inverse_of(backend)) is not None:
        backend.decoder = decoder
    return Subwords(backend.to_str(), backend.get_vocab()[end])


def _inverse_of(backend: tokenizers.Tokenizer) -> decoders.Decoder | None:
    """The decoder that a file lacks, told by what becomes of a space. Without one, tokens do not give the text back."""
    text = backend.normalizer.normalize_str("a b") if backend.normalizer else "a b"
    if backend.pre_tokenizer:
        text = "".join(word for word, _ in backend.pre_tokenizer.pre_tokenize_str(text))
    by_space = {"Ġ": decoders.ByteLevel(), "▁": decoders.Metaspace(), " ": decoders.Fuse()}
    marks_parts = isinstance(backend.model, models.WordPiece)
    return decoders.WordPiece(cleanup=False) if marks_parts else by_space.get(text[-2:-1])


def _declared_end(file: Path) -> str | None:
    try:
        token = json.loads(read_text(file.with_name("tokenizer_config.json")))["eos_token"]
        return token["content"] if isinstance(token, dict) else token
    except (InputError, ValueError, KeyError, TypeError):
        return None


def _from_hub(repository: str) -> Path:
    from huggingface_hub import errors, hf_hub_download

    try:
        file = hf_hub_download(repository, "tokenizer.json")
        with suppress(errors.EntryNotFoundError):
            hf_hub_download(repository, "tokenizer_config.json")
    except Exception as error:  # the hub's client raises many kinds
        raise InputError(
            f"The tokenizer.json of {PRETRAINED_PREFIX}{repository} could not be loaded ({describe(error)[:200]}). "
            "Check the name and the network."
        ) from None
    return Path(file)
