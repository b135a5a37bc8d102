"""An image as a sequence of patches, row by row."""

from jaxtyping import Float
from torch import Tensor, nn

from seqarena.utils.errors import InputError


class Patches(nn.Module):
    """It has no weights: a backbone begins with a linear map of its own."""

    def __init__(self, size: int, patch: int) -> None:
        super().__init__()
        if size % patch:
            raise InputError(f"model.patch ({patch}) does not divide the image's side ({size}). Change one of them.")
        self.patch, self.width, self.positions = patch, 3 * patch**2, (size // patch) ** 2

    def forward(self, images: Float[Tensor, "batch size size 3"]) -> Float[Tensor, "batch position width"]:
        tiles = images.unflatten(2, (-1, self.patch)).unflatten(1, (-1, self.patch)).transpose(2, 3)
        return tiles.reshape(len(images), -1, self.width)
