"""The lengths and page tables of the serving cases, for both their data and their workloads."""

import itertools
import math
import random
from collections.abc import Iterable, Sequence

from benchmarks.suite.sizes import Sizes


def offsets(counts: Iterable[int]) -> list[int]:
    return [0, *itertools.accumulate(counts)]


def skewed(count: int, mean: int, spread: float = 1.0) -> list[int]:
    """Log-normal lengths, the same at every call."""
    draw = random.Random(5)
    weights = [draw.lognormvariate(0, spread) for _ in range(count)]
    total = sum(weights)
    return [max(1, int(weight * mean * count / total)) for weight in weights]


def split(total: int, count: int, spread: float = 1.0) -> list[int]:
    """Skewed lengths that add up to `total`."""
    lengths = skewed(count, total // count, spread)
    lengths[-1] += total - sum(lengths)
    return lengths


def page_count(lengths: Sequence[int], page: int) -> int:
    return sum(math.ceil(length / page) for length in lengths)


def page_table(lengths: Sequence[int], page: int) -> list[list[int]]:
    """The pages are shuffled. Unused entries are 0."""
    counts = [math.ceil(length / page) for length in lengths]
    pages = list(range(sum(counts)))
    random.Random(1).shuffle(pages)
    rows = [pages[low:high] for low, high in itertools.pairwise(offsets(counts))]
    return [row + [0] * (max(counts) - len(row)) for row in rows]


def cascade_lengths(z: Sizes) -> list[int]:
    return skewed(z["B"], z["MEAN"], 0.7)


def draft_lengths(z: Sizes) -> list[int]:
    return [z["DRAFT"] + past for past in skewed(z["B"], z["MEAN"], 0.7)]


def short_lengths(z: Sizes) -> list[int]:
    return skewed(z["B"], z["MEAN"], 0.5)


def mixed_lengths(z: Sizes) -> list[int]:
    """The decodes, and then one prompt. Each length counts the new tokens."""
    return [*skewed(z["B"] - 1, z["MEAN"], 0.7), z["PROMPT"]]


def mixed_new_tokens(z: Sizes) -> list[int]:
    return [1] * (z["B"] - 1) + [z["CHUNK"]]


def prompt_offsets(z: Sizes) -> list[int]:
    return offsets(split(z["T"], z["B"]))


def scan_offsets(z: Sizes) -> list[int]:
    return offsets(split(z["T"], z["B"], 0.6))


def select_lengths(z: Sizes) -> list[int]:
    """The first row has fewer than K scores."""
    lengths = [z["K"] // 2, *skewed(z["ROWS"] - 1, z["MEAN"], 0.8)]
    return [min(length, z["WIDTH"]) for length in lengths]


def sparse_lengths(z: Sizes) -> list[int]:
    """The first sequence has fewer than K tokens."""
    beyond = skewed(z["B"] - 1, z["TOKENS"] // z["B"] - z["K"])
    return [z["K"] // 2, *(z["K"] + length for length in beyond)]


def lora_adapters(z: Sizes) -> list[int]:
    """A few adapters are popular, and one request in eight has none."""
    draw = random.Random(3)
    return [-1 if b % 8 == 5 else int(z["ADAPTERS"] * draw.random() ** 2) for b in range(z["B"])]
