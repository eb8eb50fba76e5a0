"""The places of the K best scores of each row, in rising order."""

import torch
from torch import Tensor

from benchmarks.suite import batches
from benchmarks.suite.parts import (
    Arguments,
    Sizes,
    ints,
)

TOLERANCE = 0


def bytes_moved(z: Sizes, length: Tensor, **_: object) -> int:
    return 4 * int(length[length > z["K"]].sum()) + 4 * z["ROWS"] * z["K"]


def make(z: Sizes) -> Arguments:
    return {"score": torch.randn(z["ROWS"], z["WIDTH"]), "length": ints(batches.select_lengths(z))}


def peer(z: Sizes, score: Tensor, length: Tensor) -> Arguments:
    beyond = torch.arange(z["WIDTH"], device=score.device) >= length[:, None]
    best = score.masked_fill(beyond, -torch.inf).topk(z["K"], sorted=False)
    places = best.indices.int().sort().values
    return {"chosen": torch.where(places < length[:, None], places, -1)}
