"""The weights of a BERT on the hub, under the names that ours has."""

import re
from typing import ClassVar

import torch
from torch import Tensor

from seqarena.core.model import Predictor
from seqarena.models.hub.source import HubSource
from seqarena.papers.sgconv.hosts.hosting import HubWeights
from seqarena.papers.sgconv.pretrained.encoders import HubPairTokenizer
from seqarena.utils.hashing import fingerprint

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


class BertWeights(HubWeights):
    architecture, auto_class = "BERT", "AutoModelForPreTraining"
    plain: ClassVar = {"model_type": "bert", "hidden_act": "gelu", "layer_norm_eps": 1e-12, "type_vocab_size": 2}

    def __init__(self, source: HubSource) -> None:
        super().__init__(source)
        config = self.config
        self.tokenizer = HubPairTokenizer(source.tokenizer(self.what), config.vocab_size)
        self.version = fingerprint(self.loaded.fingerprint, self.tokenizer.written)
        self.regularisation = {"dropout": config.hidden_dropout_prob}
        self.shape = {
            "width": config.hidden_size,
            "embedding": config.hidden_size,
            "layers": config.num_hidden_layers,
            "heads": config.num_attention_heads,
            "feedforward": config.intermediate_size // config.hidden_size,
            "positions": config.max_position_embeddings,
        }

    def difference(self) -> str | None:
        if self.config.intermediate_size % self.config.hidden_size:
            return "its feed-forward width is no multiple of its width"
        return next((f"it lacks {key}" for key in sorted(self.loaded.missing) if re.match("bert.(emb|enc)", key)), None)

    def load_into(self, predictor: Predictor) -> None:
        """A layer whose attention was replaced keeps its new mixer, and a classifier starts anew."""
        weights: dict[str, Tensor] = {}
        for name, tensor in self.loaded.weights.items():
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
