"""A sparse matrix in CSR format, with skewed rows, times a vector."""

import warnings

import torch
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes

TOLERANCE = 1e-4
COMPILE = False

warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")


def make(z: Sizes) -> Arguments:
    rows, cols, nnz = z["ROWS"], z["COLS"], z["NNZ"]
    mass = ((torch.rand(rows).double() + 1e-5) ** -0.7 - 0.95).cumsum(0)
    first = torch.cat((torch.zeros(1, dtype=torch.int64), (mass / mass[-1] * nnz).round().long()))
    entry = torch.arange(nnz)
    row = torch.searchsorted(first, entry, right=True) - 1
    # One column from each stretch of this length, so they rise along a row.
    gap = cols // first.diff()[row]
    column = (entry - first[row]) * gap + torch.randint(2**30, (nnz,)) % gap
    return {
        "first": first.int(),
        "column": column.int(),
        "value": torch.randn(nnz),
        "x": torch.randn(cols),
    }


def peer(z: Sizes, first: Tensor, column: Tensor, value: Tensor, x: Tensor) -> Arguments:
    shape = z["ROWS"], z["COLS"]
    return {"y": torch.sparse_csr_tensor(first, column, value, shape, check_invariants=False) @ x}
