"""A trained run as the model `seqarena` of lm-evaluation-harness.

Up to 0.4.13 the harness knows only the models that were registered in its own process. So a task's file imports this
module, or it is run as a program, and is then the harness's command line. Its development branch reads our entry point.
"""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from itertools import takewhile
from operator import eq
from typing import Any

import torch

from seqarena.api.prediction import load
from seqarena.study.trained.continuations import Continuations, Ids, Sampler
from seqarena.utils.console import warn
from seqarena.utils.errors import InputError, SeqarenaError, missing_extra

try:
    import lm_eval.models  # noqa: F401  # it registers its own models only while it knows of none
    from lm_eval.__main__ import cli_evaluate
    from lm_eval.api.instance import Instance
    from lm_eval.api.model import LM
    from lm_eval.api.registry import register_model
    from lm_eval.models.utils import normalize_gen_kwargs
    from lm_eval.utils import get_rolling_token_windows, make_disjoint_window
except ModuleNotFoundError:
    _missing = missing_extra("lm-eval", "lm-evaluation-harness")
    raise SystemExit(f"Error: {_missing}") if __name__ == "__main__" else _missing from None

_DEFAULT_DEVICE = "cuda:0"  # the harness's, even on a machine without one
_BATCH_SIZE = 32
_ARGUMENTS = "--model_args takes run=FOLDER, and perhaps max_length=N, model=FILE:NAME and task=PATH."


@register_model("seqarena")
class SeqarenaLM(LM):  # type: ignore[misc]
    """`run`, `model`, `task` and `device` are as for `seqarena.load`. `max_length` is the run's window unless set."""

    def __init__(
        self,
        run: str | os.PathLike[str] | None = None,
        *,
        max_length: int | None = None,
        batch_size: int | str = "auto",
        max_batch_size: int | None = None,
        device: str | None = None,
        model: Any = None,
        task: Any = None,
        trust_remote_code: bool = False,  # the harness adds it for its data sets' sake
        **unknown: Any,
    ) -> None:
        super().__init__()
        if run is None or unknown:
            raise InputError(f"{', '.join(unknown)}: no such argument. {_ARGUMENTS}" if unknown else _ARGUMENTS)
        if str(batch_size).startswith("auto"):
            batch_size = min(_BATCH_SIZE, max_batch_size or _BATCH_SIZE)
        self.batch_size = _positive("--batch_size", batch_size)
        device = None if device == _DEFAULT_DEVICE and not torch.cuda.is_available() else device
        self.model, tokenizer = load(str(run), model=model, task=task, device=device)
        if tokenizer is None:
            raise InputError(
                "This run was trained on token ids of no known tokeniser, so it cannot read text. Name theirs when you "
                "train, as in --set task.tokenizer=hf:openai-community/gpt2."
            )
        self.tokenizer = tokenizer
        if self.tokenizer.lexicon.unknown is not None:
            raise InputError(
                "This run reads words, and gives all that it lacks the probability of <unk>, which would flatter its "
                "scores. Train one with --set task.tokenizer=bpe:2048."
            )
        self.max_length = self.model.window if max_length is None else _positive("max_length", max_length)
        self._continuations = Continuations(self.model, self.max_length, self.batch_size)
        self._device = self._continuations.device

    def loglikelihood(self, requests: Sequence[Instance]) -> list[tuple[float, bool]]:
        scores = self._continuations.score([self._encode_pair(*request.args) for request in requests])
        return self._cached("loglikelihood", requests, scores)

    def loglikelihood_rolling(self, requests: Sequence[Instance]) -> list[float]:
        """In the harness's own windows, which do not overlap."""
        owners, pairs, totals = [], [], [0.0] * len(requests)
        for number, request in enumerate(requests):
            ids = self.tokenizer.encode(request.args[0], add_special_tokens=False)
            for window in get_rolling_token_windows(ids, self.tokenizer.bos_token_id, self.max_length, context_len=1):
                owners.append(number)
                pairs.append(make_disjoint_window(window))
        for number, (score, _) in zip(owners, self._continuations.score(pairs), strict=True):
            totals[number] += score
        return self._cached("loglikelihood_rolling", requests, totals)

    def generate_until(self, requests: Sequence[Instance]) -> list[str]:
        alike: dict[str, list[int]] = {}
        for number, request in enumerate(requests):
            alike.setdefault(json.dumps(request.args[1], sort_keys=True), []).append(number)
        texts: dict[int, str] = {}
        for numbers in alike.values():
            contexts, options = [requests[number].args[0] for number in numbers], requests[numbers[0]].args[1]
            texts |= zip(numbers, self._generate(contexts, options), strict=True)
        return [texts[number] for number in range(len(requests))]

    def _generate(self, contexts: Sequence[str], asked: Mapping[str, Any]) -> list[str]:
        options = dict(normalize_gen_kwargs(dict(asked)))
        stops, most, samples = (options.pop(name) for name in ("until", "max_gen_toks", "do_sample"))
        sampler = Sampler(options.pop("temperature", float(samples)), options.pop("top_k", 0), options.pop("top_p", 1))
        if options:
            warn(f"Generation leaves out {', '.join(options)}. It knows temperature, top_k and top_p.")
        stops, end = list(filter(None, stops)), self.tokenizer.eos_token_id

        def is_done(ids: Ids) -> bool:
            return ids[-1] == end or any(map(self.tokenizer.decode(ids).__contains__, stops))

        def text_of(ids: Ids) -> str:
            text = self.tokenizer.decode(each for each in ids if each != end)
            return text[: min((text.index(stop) for stop in stops if stop in text), default=None)]

        return list(
            map(text_of, self._continuations.generate(list(map(self._context, contexts)), most, is_done, sampler))
        )

    def _context(self, text: str) -> Ids:
        return self.tokenizer.encode(text) or [self.tokenizer.bos_token_id]

    def _encode_pair(self, context: str, continuation: str) -> tuple[Ids, Ids]:
        """Blanks that end the context are scored, as the harness's own models do it, and so is a token across both."""
        if not context.strip():
            return self._context(""), self.tokenizer.encode(context + continuation, add_special_tokens=False)
        whole, alone = map(self.tokenizer.encode, (context + continuation, context.rstrip()))
        shared = sum(takewhile(bool, map(eq, whole, alone)))
        return whole[:shared] or self._context(""), whole[shared:]

    def _cached(self, method: str, requests: Sequence[Instance], answers: list[Any]) -> list[Any]:
        for request, answer in zip(requests, answers, strict=True):
            self.cache_hook.add_partial(method, request.args, answer)
        return answers


def _positive(name: str, value: object) -> int:
    if not str(value).isdecimal() or not int(str(value)):
        raise InputError(f"{name} is a whole number from 1 up, and not '{value}'.")
    return int(str(value))


def main() -> None:
    try:
        cli_evaluate()
    except SeqarenaError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)


if __name__ == "__main__":
    sys.modules["seqarena.lm_eval"] = sys.modules[__name__]  # a task's file must not register the model again
    main()
