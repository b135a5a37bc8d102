"""A way to move any model's inputs by real amounts, and to take gradients there, even if they are tokens."""

from dataclasses import replace

from jaxtyping import Float
from torch import Tensor, nn

from seqarena.core.model import ModelInput, ModelOutput, Predictor, State
from seqarena.core.signature import Images, Signature, Tokens
from seqarena.utils.errors import InputError


def token_table(predictor: Predictor, tokens: Tokens) -> nn.Embedding:
    for module in predictor.modules():
        if isinstance(module, nn.Embedding) and module.num_embeddings == tokens.size:
            return module
    raise InputError("This model has no table of token embeddings, where it would be probed. Choose another.")


def position_shape(predictor: Predictor, signature: Signature) -> tuple[int, ...]:
    """That of an offset at one position. An image's positions are its rows of pixels."""
    kind = signature.inputs
    if isinstance(kind, Tokens):
        return (token_table(predictor, kind).embedding_dim,)
    return (kind.size, 3) if isinstance(kind, Images) else (kind.size,)


def run_with_offset(
    predictor: Predictor,
    signature: Signature,
    model_input: ModelInput,
    offset: Float[Tensor, "batch length ..."],
    state: State | None = None,
    stepping: bool = False,
) -> ModelOutput:
    """`offset` is added to real inputs, or to the embeddings of tokens."""
    run = predictor.step if stepping else predictor
    if not isinstance(signature.inputs, Tokens):
        return run(replace(model_input, inputs=model_input.inputs + offset), state)
    table = token_table(predictor, signature.inputs)
    with table.register_forward_hook(lambda module, ids, embedded: embedded + offset.to(embedded.dtype)):
        return run(model_input, state)
