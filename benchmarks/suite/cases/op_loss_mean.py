"""The triplet margin loss, averaged to one number."""

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes

TOLERANCE = 1e-3


def make(z: Sizes) -> Arguments:
    return {name: torch.randn(z["B"], z["D"]) for name in ("anchor", "positive", "negative")}


def peer(z: Sizes, anchor: Tensor, positive: Tensor, negative: Tensor) -> Arguments:
    return {"loss": F.triplet_margin_loss(anchor, positive, negative, margin=1.0, eps=0.0)}
