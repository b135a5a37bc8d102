"""The label of each of ImageNet's images, from every source that tells it. The sources must agree."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Int64
from numpy import ndarray

from seqarena.datasets.store import DataStore
from seqarena.papers.sgconv.imagenet.classes import CLASSES, load_devkit, wordnet_id
from seqarena.papers.sgconv.imagenet.index import UNKNOWN, ImageIndex
from seqarena.utils.errors import InputError

_DEVKIT = "ILSVRC2012_devkit_t12.tar.gz"


def own_ids(index: ImageIndex) -> tuple[str, ...]:
    """The WordNet ids that the images' paths name, if those are all the classes. Fewer would shift the labels."""
    numbers = np.unique(index.entries["wnid"]).tolist()
    return tuple(map(wordnet_id, numbers)) if len(numbers) == CLASSES and UNKNOWN not in numbers else ()


def find_labels(store: DataStore, index: ImageIndex, ids: Sequence[str]) -> Int64[ndarray, " image"]:
    given, wnids = index.entries["label"].astype(np.int64), _wnids(store, index)
    unfiled = (given == UNKNOWN) & (wnids == UNKNOWN)
    needs_devkit = f"has no label. Put the whole devkit, {_DEVKIT}, in {index.root.parent}."
    _refuse(index, unfiled & (index.entries["number"] != UNKNOWN), needs_devkit)
    _refuse(index, unfiled, "has no class. Put it in a folder named by its WordNet id, such as n01440764.")
    if not ids:
        if UNKNOWN in given:
            raise InputError(
                f"{index.root} has {len(np.unique(wnids)):,} classes, and their labels are their places among "
                f"ImageNet's {CLASSES:,}. Put synset_words.txt or {_DEVKIT} in {index.root.parent}."
            )
        return given
    known, filed = np.array([int(each[1:]) for each in ids]), wnids != UNKNOWN
    places = np.searchsorted(known, wnids).clip(max=CLASSES - 1)
    _refuse(index, filed & (known[places] != wnids), f"is of none of ImageNet's {CLASSES:,} classes. Remove its class.")
    other_order = "has another label than the place of its WordNet id. Use a copy whose labels follow the sorted ids."
    _refuse(index, filed & (given != UNKNOWN) & (given != places), other_order)
    return np.where(filed, places, given)


def _wnids(store: DataStore, index: ImageIndex) -> Int64[ndarray, " image"]:
    """What the paths name, completed and checked by the devkit's ground truth."""
    wnids, numbers = index.entries["wnid"].astype(np.int64), index.entries["number"]
    if not (numbers > 0).any() or (devkit := load_devkit(store)) is None:
        return wnids
    truth = np.concatenate([[UNKNOWN], devkit.truth, [UNKNOWN]])[numbers.clip(0, len(devkit.truth) + 1)]
    misfiled = "is not filed under the class that the devkit gives it. Use the flat folder, or the tar file."
    _refuse(index, (wnids != UNKNOWN) & (truth != UNKNOWN) & (wnids != truth), misfiled)
    return np.where(truth == UNKNOWN, wnids, truth)


def _refuse(index: ImageIndex, wrong: Bool[ndarray, " image"], problem: str) -> None:
    if wrong.any():
        others = f", like {wrong.sum() - 1:,} more," if wrong.sum() > 1 else ""
        raise InputError(f"The image {index.where(int(wrong.argmax()))}{others} {problem}")
