"""The weights of a BERT on the hub, under the names that ours has."""

import re
from typing import Any

import torch
from torch import Tensor

from seqarena.core.model import Predictor
from seqarena.models.hub.source import HubSource
from seqarena.papers.sgconv.pretrained.encoders import HubPairTokenizer
from seqarena.utils.errors import InputError
from seqarena.utils.hashing import fingerprint

_WHAT = "a BERT"
_NAMES = {
    r"bert.embeddings.word_embeddings": "encoder.0",
    r"bert.embeddings.token_type_embeddings": "segments",
    r"bert.embeddings.position_embeddings": "backbone.positions",
    r"bert.embeddings.LayerNorm": "backbone.norm",
    r"bert.encoder.layer.(\d+).attention.self.(query|key|value)": r"backbone.layers.\1.mixer.\2",
    r"bert.encoder.layer.(\d+).attention.output.dense": r"backbone.layers.\1.mixer.outward",
    r"bert.encoder.layer.(\d+).attention.output.LayerNorm": r"backbone.layers.\1.mixer_norm",
    r"bert.encoder.layer.(\d+).intermediate.dense": r"backbone.layers.\1.inward",
    r"bert.encoder.layer.(\d+).output.dense": r"backbone.layers.\1.outward",
    r"bert.encoder.layer.(\d+).output.LayerNorm": r"backbone.layers.\1.norm",
    r"bert.pooler.dense": "backbone.pooler.0",
    r"cls.predictions.transform.dense": "backbone.filler.0",
    r"cls.predictions.transform.LayerNorm": "backbone.filler.2",
    r"cls.predictions": "head",
}


class BertWeights:
    def __init__(self, source: HubSource) -> None:
        self._loaded = source.model("AutoModelForPreTraining", _WHAT)
        config = self._loaded.model.config
        ours = {"model_type": "bert", "hidden_act": "gelu", "layer_norm_eps": 1e-12, "type_vocab_size": 2}
        unlike = [f"its {k} is {getattr(config, k, None)}" for k, v in ours.items() if getattr(config, k, None) != v]
        if not unlike and config.intermediate_size % config.hidden_size:
            unlike = ["its feed-forward width is no multiple of its width"]
        unlike += [f"it lacks {name}" for name in sorted(self._loaded.missing) if re.match("bert.(emb|enc)", name)]
        if unlike:
            raise InputError(f"{source.name} is not a plain BERT ({unlike[0]}). Name it alone, without bert@.")
        self.tokenizer = HubPairTokenizer(source.tokenizer(_WHAT), config.vocab_size)
        self.version = fingerprint(self._loaded.fingerprint, self.tokenizer.written)
        self.dropout: float = config.hidden_dropout_prob
        self.shape: dict[str, Any] = {
            "width": config.hidden_size,
            "embedding": config.hidden_size,
            "layers": config.num_hidden_layers,
            "heads": config.num_attention_heads,
            "feedforward": config.intermediate_size // config.hidden_size,
            "positions": config.max_position_embeddings,
        }

    def load_into(self, predictor: Predictor) -> None:
        """A layer whose attention was replaced keeps its new mixer, and a classifier starts anew."""
        weights: dict[str, Tensor] = {}
        for name, tensor in self._loaded.weights.items():
            module, _, kind = name.rpartition(".")
            for theirs, ours in _NAMES.items():
                if match := re.fullmatch(theirs, module):
                    weights[f"{match.expand(ours)}.{kind}"] = tensor
        for name in [name for name in weights if ".query." in name]:
            parts = [weights.pop(name.replace("query", part)) for part in ("query", "key", "value")]
            weights[name.replace("query", "inward")] = torch.cat(parts)
        replaced = tuple(
            f"{name}."
            for name, module in predictor.named_modules()
            if re.fullmatch(r"backbone.layers.\d+.mixer", name) and getattr(module, "rotary", True)
        )
        predictor.load_state_dict({k: v for k, v in weights.items() if not k.startswith(replaced)}, strict=False)
