"""The gradient of an embedding table."""

import torch
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes

TOLERANCE = 1e-4


def bytes_moved(z: Sizes, dy: Tensor, token: Tensor, dtable: Tensor) -> int:
    return int(dy.nbytes + token.nbytes) + 2 * len(token.unique()) * z["D"] * 4


def make(z: Sizes) -> Arguments:
    T, D, V = z["T"], z["D"], z["V"]
    rank = (V ** torch.rand(T)).long().clamp(1, V) - 1  # Zipf's law
    return {
        "dy": torch.randn(T, D).bfloat16(),
        "token": torch.randperm(V)[rank],
        "dtable": torch.randn(V, D),
    }


def peer(z: Sizes, dy: Tensor, token: Tensor, dtable: Tensor) -> Arguments:
    return {"dtable": dtable.index_add_(0, token, dy.float())}
