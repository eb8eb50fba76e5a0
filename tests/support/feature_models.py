"""What each program in testdata/features/ computes, in NumPy. A model takes the arguments by name.
Outputs start as zeros."""

import itertools
import math

import numpy as np
from tensors import Tensor, rounded


def rows_of(x, length):
    return [row[: max(n, 0)] for row, n in zip(x, length, strict=True)]


def padded(rows, width):
    return [np.pad(row, (0, width - len(row))) for row in rows]


def integer_arithmetic(a, b):
    i = np.arange(len(a))
    extremes = abs(a) + np.maximum(a, b) - np.minimum(a, -b)
    shifts = [a >> i % 5, a << i + 20]
    return {"y": [a // b, a % b, a * b * 3, *shifts, a & b | i ^ 5, extremes, a // 7, a % -8]}


def float_functions(x):
    i, p = np.arange(len(x)), abs(x) + 0.25
    powers = [np.exp(x), 2**x, np.log(p), np.log2(p), np.log1p(p), p**x, p**0.5, p**-0.5]
    curves = [np.tanh(x), 1 / (1 + np.exp(-x)), [*map(math.erf, x)], np.sin(3 * x), np.cos(3 * x)]
    steps = [np.floor(x), np.ceil(x), np.round(i * 0.5 - 10)]
    return {"y": [*powers, *curves, *steps, -x / p, i / 8, x.clip(min=0.5), x.clip(max=-0.5)]}


def not_a_number(x):
    assert np.isnan(x).any() and np.isinf(x).any()
    return {
        "top": np.nanmax(x, 1),
        "bottom": np.nanmin(x, 1),
        "clamped": np.fmin(np.fmax(x, -1), 1),
        "order": (x < 0) + 2 * (x >= 0) + 4 * np.isnan(x),
    }


def saturated(x, dtype):
    limits = np.iinfo(dtype)
    return [min(max(int(value), limits.min), limits.max) for value in np.nan_to_num(x)]


def casts(x):
    return {
        "to_f16": Tensor.of("f16", x),
        "to_bf16": Tensor.of("bf16", x),
        "to_e4m3": Tensor.of("f8e4m3", x),
        "to_e5m2": Tensor.of("f8e5m2", x),
        "to_i8": saturated(x, np.int8),
        "to_u8": saturated(x, np.uint8),
        "to_i32": saturated(x, np.int32),
        "to_i64": saturated(x, np.int64),
        "to_bool": x != 0,
        "rounded": Tensor.of("f32", rounded("bf16", x) * 2),
    }


def every_type(**arguments):
    x = {name[3:]: value for name, value in arguments.items() if name.startswith("in_")}
    reals = x["f32"] + x["f16"] + x["bf16"] + x["f8e4m3"] + x["f8e5m2"]
    total = reals + np.where(x["bool"], x["i8"] + x["u8"], x["i32"] - x["i64"])
    return {"total": total} | {f"out_{name}": Tensor.of(name, x[name][::-1]) for name in x}


def scalars(x):
    return {"y": 1.5 - x / 8, "z": 2**40 - 3 * np.arange(40) + 20}


def bit_casts(x, small):
    return {
        "exponent": np.frexp(x)[1] + 126,
        "negated": Tensor.of("f32", -x),
        "raw": Tensor.of("f8e4m3", small).bits,
    }


def guarded_reads(x, at):
    valid = (at >= 0) & (at < len(x))
    picked = np.where(valid, x.take(at, mode="clip"), -1)
    ahead = np.pad(x[3:], (0, 3))
    return {"picked": picked, "both": picked > 0, "either": ~valid | (picked > 0), "ahead": ahead}


def outside(x):
    bordered = np.pad(x, 1, constant_values=-np.inf)
    return {"y": np.lib.stride_tricks.sliding_window_view(bordered, (3, 3))[::2, ::2].max((2, 3))}


def reductions(x, n, length):
    def summary(rows, least, greatest):
        return np.transpose(
            [(row.sum(), row.max(initial=least), row.min(initial=greatest)) for row in rows]
        )

    def places(rows, search):
        return [search(row) if len(row) else -1 for row in rows]

    searches = itertools.product(
        [rows_of(x, length), rows_of(n % 5, length)], [np.argmax, np.argmin]
    )
    return {
        "reals": summary(rows_of(x, length), -np.inf, np.inf),
        "integers": summary(rows_of(n, length), -(2**63), 2**63 - 1),
        "places": [places(rows, search) for rows, search in searches],
    }


def nested_reductions(x):
    centred = x - x.sum(2, keepdims=True) - x.max(1, keepdims=True)
    return {"total": x.sum((1, 2)), "saddle": x.max(2).min(1), "centred": centred}


def running_sum(x, grid, first):
    y = np.zeros_like(x)
    for low, high in itertools.pairwise(first):
        y[low:high] = x[low:high].cumsum()
    return {"y": y, "down": grid.cumsum(1), "across": grid.cumsum(2)}


def compaction(x):
    return {"kept": padded([row[row > 0] for row in x], x.shape[1]), "count": (x > 0).sum(1)}


def reindexing(x, square):
    y = 2 * (np.roll(x, 40, 1) - x[:, ::-1]) + 4 * x[:, 3:4] * x.max(1, keepdims=True)
    tile = square + np.arange(24)[:, None]
    return {"y": y, "z": tile - tile.transpose(0, 2, 1)}


def reindexed_reduction(x):
    row = x.sum(2)
    return {"step": np.diff(row, prepend=row[:, :1]), "rank": (-row).argsort(1).argsort(1)}


def ragged_tasks(x, first):
    y = np.zeros((len(x), len(x)))
    for b, (low, high) in enumerate(itertools.pairwise(first)):
        for j, i in itertools.combinations_with_replacement(range(low, high), 2):
            y[i, j] = x[j : i + 1].sum() + b
    return {"y": y}


def negative_ranges(x):
    return {"y": sum(t * np.roll(x, -t) for t in range(-3, 4)), "nothing": np.ones_like(x)}


def single_task(x, y):
    return {"dot": [x @ y], "top": [abs(x).max()]}


def long_axis(x):
    return {"y": np.exp(x) / np.exp(x).sum(1, keepdims=True)}


def in_place(update, x):
    return {"x": np.roll(x, -1, 1) + update + x.sum(1, keepdims=True), "before": x[:, ::-1]}


def scatter(x, to, y):
    y[to[to >= 0]] = x[to >= 0]
    return {"y": Tensor.of("bf16", y)}


def atomic_adds(x, bin, count, wide, total, half, brain):
    np.add.at(count, bin, 1)
    np.add.at(wide, bin, np.broadcast_to(np.arange(x.shape[1]) << 33, x.shape))
    np.add.at(total, bin, x.clip(min=0))
    columns = {"half": half + x.sum(0), "brain": brain + x.sum(0)}
    return {"count": count, "wide": wide, "total": total} | columns


def strides(padded, columns):
    return {"y": padded + columns * np.arange(45) / 2}


def two_passes(x, length):
    rows = [np.exp(row) for row in rows_of(x, length)]
    y = padded([row / row.sum() for row in rows], x.shape[1])
    return {"lse": np.log([row.sum() for row in rows]), "y": y}


def two_folds(x, length):
    rows = rows_of(x, length)
    return {
        "spread": [abs(row - row.sum() / len(row)).sum() for row in rows],
        "above": [(row > row.max(initial=-1e30) / 2).sum() for row in rows],
    }


def ordered_merge(x, length):
    rows = rows_of(x, length)
    matches = [np.flatnonzero(row > 1) for row in rows]
    return {
        "places": [found[[0, -1]] if len(found) else [-1, -1] for found in matches],
        "average": [np.polyval(row, 2 ** (-1 / 512)) for row in rows],
    }


def carried_scan(x, start, length):
    rows = rows_of(x, length)
    y = padded([row.cumsum() + carry for row, carry in zip(rows, start, strict=True)], x.shape[1])
    return {"y": y, "last": start + [row.sum() for row in rows]}


def recurrence(x, w, length):
    y, last = np.zeros(x.shape[:2]), np.zeros_like(x[:, 0])
    for b, row in enumerate(rows_of(x, length)):
        for t, step in enumerate(row):
            last[b] = np.tanh(step + w @ last[b] / len(w))
            y[b, t] = last[b, t % len(w)]
    return {"y": y, "last": last}


def state_matrix(x, y, first):
    gram = np.array([x[low:high].T @ y[low:high] for low, high in itertools.pairwise(first)])
    return {"gram": gram, "diagonal": gram.trace(axis1=1, axis2=2)}


def resharing(x, up, down):
    return {"y": rounded("f16", (x @ up.T).clip(min=0)) @ down.T}


def contraction(a, w):
    return {"c": a @ w.T}


def batched_contraction(a, w):
    return {"c": w.transpose(0, 2, 1) @ a}


def row_quantization(x):
    top = abs(x).max(1, keepdims=True)
    return {"small": x * 448 / top, "whole": np.round(x * 100.3 / top), "scale": top[:, 0] / 448}


def traced(x):
    return {"y": x - x.sum(1, keepdims=True)}
