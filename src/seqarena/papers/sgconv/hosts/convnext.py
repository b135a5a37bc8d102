"""ConvNeXt, of Liu, Mao, Wu, Feichtenhofer, Darrell and Xie (2022), arXiv:2201.03545, with any layer as its mixer.

    block(x) = x + drop(γ ⊙ W₂ GELU(W₁ norm(mixer(x))))

A 4×4 convolution starts the first stage, and a 2×2 one halves the side and doubles the width before each of the others.
The mixer is a 7×7 depthwise convolution. Any other reads the map as one sequence, row by row, in both directions; for
SGConv that is a reconstruction of SGConvNeXt (Li et al., 2022), whose layout could not be confirmed.
"""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Self

import torch
from jaxtyping import Float
from pydantic import Field, PositiveFloat, model_validator
from torch import Tensor, nn
from torch.nn import functional

from seqarena.core.config import Config, Probability, derived_config
from seqarena.core.model import ModelInput, ModelOutput, Predictor, State
from seqarena.core.signature import Classes, Images, Signature
from seqarena.core.task import Preprocessor
from seqarena.models.backbone import BuildContext
from seqarena.models.heads import ClassHead
from seqarena.models.hub.source import HubSource
from seqarena.models.layer_factory import LayerFactory, takes_mixer
from seqarena.nn.kernels.dropout import dropout_mask
from seqarena.nn.kernels.linear import Linear
from seqarena.nn.kernels.padding import Lengths, Sequences
from seqarena.nn.layers.global_convolution import GlobalConvolution
from seqarena.nn.layers.parts import Heads
from seqarena.papers.sgconv.hosts.convnext_weights import ConvNextWeights
from seqarena.papers.sgconv.hosts.hosting import Host
from seqarena.utils.errors import InputError

Maps = Float[Tensor, "batch row column width"]

_EPSILON = 1e-6
_WEIGHT_STD = 0.02
_STEM = 4
_SIZED = ("width", "depths", "stochastic_depth")
_SIZES = {
    "micro": (24, (1, 1, 3, 1), 0.0),
    "T": (96, (3, 3, 9, 3), 0.1),
    "S": (96, (3, 3, 27, 3), 0.4),
    "B": (128, (3, 3, 27, 3), 0.5),
    "L": (192, (3, 3, 27, 3), 0.5),
}


class ConvNextConfig(Config):
    size: Literal["micro", "T", "S", "B", "L"] | None = "T"
    """The paper's T, S, B or L, or micro for a CPU. It gives the next three fields unless they are set."""
    width: int | None = Field(None, ge=2, le=2048)
    """The first stage's width, which each later stage doubles; --params sets it."""
    depths: tuple[Annotated[int, Field(ge=1, le=256)], ...] | None = Field(None, min_length=1, max_length=6)
    """The blocks in each stage, as in [3, 3, 9, 3]."""
    stochastic_depth: Probability | None = None
    """How often training skips the last block. The rate rises evenly from 0 at the first."""
    layer_scale: PositiveFloat = 1e-6
    """What each block's output is multiplied by at the start."""

    @model_validator(mode="before")
    @classmethod
    def _from_size(cls, values: dict[str, Any]) -> dict[str, Any]:
        implied = zip(_SIZED, _SIZES.get(str(values.get("size", "T")), ()), strict=False)
        return values | {name: value for name, value in implied if values.get(name) is None}

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if missing := [name for name in _SIZED if getattr(self, name) is None]:
            raise ValueError(f"Without a model.size, model.{missing[0]} needs a value. Set one of them")
        return self


class StageConfig(Config):
    pattern: str = Field("m", pattern="^[cm]+$", max_length=6)
    """A letter for each stage from the input on, repeated as needed: c keeps the convolution, and m takes the mixer."""


class DepthwiseConfig(StageConfig):
    def inactive(self) -> dict[str, str]:
        return super().inactive() | {
            "mixer_glu": "a host that leaves the mixing of channels to its mixer, such as bert"
        }


class Convolution(nn.Conv2d):
    """On maps whose channels come last."""

    def forward(self, x: Maps) -> Maps:
        return super().forward(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


class Depthwise(nn.Module):
    """A global convolution that leaves the mixing of channels to the block."""

    def __init__(self, layer: GlobalConvolution) -> None:
        super().__init__()
        del layer.outward
        self.layer = layer

    def forward(self, x: Sequences, lengths: Lengths = None) -> Sequences:
        return self.layer.convolve(x, lengths)


class RowByRow(nn.Module):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Maps) -> Maps:
        return self.layer(x.flatten(1, 2).contiguous(), None).reshape(x.shape)


def _started(layer: nn.Module) -> nn.Module:
    nn.init.normal_(layer.get_parameter("weight"), std=_WEIGHT_STD)
    nn.init.zeros_(layer.get_parameter("bias"))
    return layer


class ConvNextBlock(nn.Module):
    def __init__(self, layer: nn.Module | None, width: int, scale: float, skip_rate: float) -> None:
        super().__init__()
        self.convolution = _started(Convolution(width, width, 7, padding=3, groups=width)) if layer is None else None
        self.mixer = None if layer is None else RowByRow(layer)
        self.norm = nn.LayerNorm(width, _EPSILON)
        self.inward, self.outward = _started(Linear(width, 4 * width)), _started(Linear(4 * width, width))
        self.scale = nn.Parameter(torch.full((width,), scale))
        self.skip_rate = skip_rate

    def forward(self, x: Maps) -> Maps:
        mixer = self.convolution or self.mixer
        assert mixer is not None
        scale: Tensor = self.scale
        if self.training and self.skip_rate:
            scale = scale * dropout_mask(x, (len(x), 1, 1, 1), self.skip_rate)
        return x + scale * self.outward(functional.gelu(self.inward(self.norm(mixer(x)))))


class ConvNextNetwork(Predictor):
    def __init__(
        self, settings: Any, classes: int, mixer: Callable[[int, int], nn.Module | None], epsilon: float
    ) -> None:
        """`mixer` gives the layer for a stage and depth, or None for the convolution. `epsilon` is the last norm's."""
        super().__init__()
        width, total = settings.width, sum(settings.depths)
        rates = (settings.stochastic_depth * block / max(1, total - 1) for block in range(total))
        self.entries = nn.ModuleList(
            [nn.Sequential(_started(Convolution(3, width, _STEM, _STEM)), nn.LayerNorm(width, _EPSILON))]
        )
        self.stages = nn.ModuleList()
        for stage, depth in enumerate(settings.depths):
            if stage:
                halving = _started(Convolution(width, 2 * width, 2, 2))
                self.entries.append(nn.Sequential(nn.LayerNorm(width, _EPSILON), halving))
                width *= 2
            mixers = (mixer(stage, sum(settings.depths[:stage]) + block) for block in range(depth))
            blocks = (ConvNextBlock(each, width, settings.layer_scale, next(rates)) for each in mixers)
            self.stages.append(nn.Sequential(*blocks))
        self.norm = nn.LayerNorm(width, epsilon)
        self.head = head = ClassHead(width, classes)
        _started(head.linear)

    def forward(self, batch: ModelInput, state: State | None = None) -> ModelOutput:
        x = batch.inputs
        for entry, stage in zip(self.entries, self.stages, strict=True):
            x = stage(entry(x))
        return ModelOutput(self.norm(x.mean(dim=(1, 2))))

    def optimizer_settings(self) -> Mapping[str, Mapping[str, float]]:
        """Biases, norms and scales do not decay. What a mixer asks for its own parameters comes first."""
        vectors = (name for name, p in self.named_parameters() if p.ndim == 1 and not hasattr(p, "_optim"))
        return {name: {"weight_decay": 0.0} for name in vectors}


class ConvNext(Host):
    version = "1"
    has_causal_form = False

    def __init__(self, name: str, mixer: LayerFactory | None, source: HubSource | None = None) -> None:
        self._weights = ConvNextWeights(source) if source else None
        super().__init__(name, mixer, self._weights)
        bare = mixer is not None and not mixer.is_plugin and "mixer_glu" in mixer.fields
        self._fields = self.with_mixers_fields(
            *([DepthwiseConfig if bare else StageConfig] if mixer else []), ConvNextConfig
        )
        self._heads_by_stage = mixer is not None and mixer.name in ("deltanet", "gated-deltanet")
        if self._heads_by_stage:
            meaning = "The mixer's heads, or a list with those of each stage; none for as many as suit each width."
            heads = Heads | tuple[Heads, ...], Field(None, description=meaning)
            self._fields = derived_config(self._fields, mixer_heads=heads)

    @property
    def preprocessor(self) -> Preprocessor | None:
        return self._weights.preprocessor if self._weights else None

    def defaults(self, task_fields: type[Config]) -> dict[str, Any]:
        return self._weights.preprocessor.defaults(task_fields) if self._weights else {}

    def require_suited_to(self, signature: Signature) -> None:
        if not (isinstance(signature.inputs, Images) and isinstance(signature.targets, Classes)):
            raise InputError(f"{self.name} takes images only. Run it on imagenet, or choose another model.")

    def shape(self, signature: Signature) -> dict[str, Any]:
        if self._weights is None:
            return {}
        shape = self._weights.shape
        sizes = (name for name, own in _SIZES.items() if own[:2] == (shape["width"], shape["depths"]))
        return shape | {"size": next(sizes, None)}

    def fields(self, signature: Signature) -> type[Config]:
        return self._fields

    def build(self, settings: Any, signature: Signature) -> Predictor:
        self.require_suited_to(signature)
        self._require_room(settings, signature.inputs.size)
        heads = self._heads_of_stages(settings)

        def mixer(stage: int, depth: int) -> nn.Module | None:
            if self.mixer is None or not takes_mixer(settings.pattern, stage):
                return None
            width, side = settings.width << stage, signature.inputs.size // (_STEM << stage)
            own = BuildContext(width, False, side**2, layer_idx=depth, n_layers=sum(settings.depths))
            of_stage = {"mixer_heads": heads[stage]} if heads else {}
            layer = self.mixer.build(settings.model_copy(update=of_stage), width, own)
            return Depthwise(layer) if isinstance(layer, GlobalConvolution) else layer

        epsilon = self._weights.config.layer_norm_eps if self._weights else _EPSILON
        network = ConvNextNetwork(settings, signature.targets.size, mixer, epsilon)
        if self._weights and torch.get_default_device().type != "meta":
            assert isinstance(signature.targets, Classes)
            self._weights.load_into(network, signature.targets)
        return network

    def _heads_of_stages(self, settings: Any) -> tuple[int | None, ...] | None:
        if not (self._heads_by_stage and isinstance(heads := settings.mixer_heads, tuple)):
            return None
        if len(heads) != (stages := len(settings.depths)):
            raise InputError(f"model.mixer_heads lists {len(heads)} stages of {stages}. Give a number for each.")
        return heads

    def _require_room(self, settings: Any, side: int) -> None:
        stages = len(settings.depths)
        if side < (least := _STEM << (stages - 1)):
            raise InputError(
                f"{stages} stages need images of at least {least} pixels a side, and these have {side}. "
                "Raise task.resolution, or give model.depths fewer stages."
            )
        if self.mixer and (len(settings.pattern) > stages or "m" not in settings.pattern):
            raise InputError(f"model.pattern cannot be {settings.pattern}. Give it an m, and at most {stages} letters.")
