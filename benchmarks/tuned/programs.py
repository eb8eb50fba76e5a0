"""The tuned cases, by group: the shape of each, and how it is compiled. This needs no PyTorch.

So that any release can be their baseline, they keep to the language of 0.1.0, but for those in
WRITTEN_FOLDS."""

import itertools
import math
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple, Protocol

from benchmarks.toolchain import ROOT, Program, example, written_fold
from benchmarks.tuned.convolution import PASSES, Convolution
from benchmarks.tuned.variants import VARIANTS, Variant

Batches = Mapping[str, Sequence[int]]


class Shape(Protocol):
    def program(self) -> Program: ...


@dataclass(frozen=True)
class Example:
    name: str
    defines: Mapping[str, object] = field(default_factory=dict)
    workload: Mapping[str, object] = field(default_factory=dict)
    edits: Mapping[str, str] = field(default_factory=dict)

    def program(self) -> Program:
        """A graph stays a file, since it names its steps by their paths."""
        path = ROOT / "examples" / f"{self.name}.yaml"
        source = example(self.name, self.edits) if self.edits else path
        return Program(source, self.defines, self.workload)


# Attention


def skewed_batches() -> Batches:
    """Log-normal lengths: most are short, and a few hold much of the work."""
    draw = random.Random(1)
    return {
        f"{name}-{size}": [
            min(65536, 1 + int(draw.lognormvariate(center, spread))) for _ in range(size)
        ]
        for name, center, spread in (("mild", 7.7, 0.9), ("heavy", 6.8, 1.5))
        for size in (16, 32, 64, 128)
    }


@dataclass(frozen=True)
class Paged:
    lengths: Sequence[int]
    new_tokens: Sequence[int]

    @property
    def first(self) -> list[int]:
        return [0, *itertools.accumulate(map(min, self.new_tokens, self.lengths))]

    def program(self) -> Program:
        workload = {
            "B": len(self.lengths),
            "T": self.first[-1],
            "MAX_PAGES": math.ceil(max(self.lengths) / Variant().page),
            "length": self.lengths,
            "first": self.first,
        }
        return Program(written_fold("paged_attention"), workload=workload)


def paged_batches() -> Iterator[tuple[str, Paged]]:
    draw, most_drafted, prompt, chunk = random.Random(1), 4, 4096, 512
    for size in (16, 64):
        lengths = skewed_batches()[f"heavy-{size}"]
        yield f"draft-{size}", Paged(lengths, [draw.randint(1, most_drafted) for _ in lengths])
        yield f"mixed-{size}", Paged([*lengths, prompt], [1] * size + [chunk])


@dataclass(frozen=True)
class Prefill:
    sequences: int
    tokens: int
    softmax: bool = False

    @property
    def first(self) -> list[int]:
        return [b * self.tokens for b in range(self.sequences + 1)]

    def program(self) -> Program:
        source = example if self.softmax else written_fold
        return Program(source("prefill"), {"G": 1}, {"T": self.first[-1], "first": self.first})


PAGED = dict(paged_batches())
PREFILL = Prefill(4, 4096)
# Each case that calls the library's softmax, and the one that writes its fold.
WRITTEN_FOLDS = {"gqa-softmax": "gqa", "mla-softmax": "mla-bf16", "prefill-softmax": "prefill"}

# Products


class Gemm(NamedTuple):
    m: int
    n: int
    k: int

    def program(self) -> Program:
        return Program(example("gemm"), workload={"M": self.m, "N": self.n, "K": self.k})


QUANTIZED_PROGRAM = """\
dfc: 1
name: quantized
inputs:
  a: bf16[M, K]
  w: {weights}
  scale: bf16[N, K // GROUP]
outputs:
  c: bf16[M, N]
tasks: {{m: M, n: N}}
axes: {{k: K}}
consts: {{N: 8, K: 128, GROUP: 128}}
stages:
  - map: |
      level[k] = {level}
      c[m, n] = sum(k: a[m, k] * bf16(level[k] * scale[n, k // GROUP]))
"""
QUANTIZED_BY_BITS = {
    4: QUANTIZED_PROGRAM.format(
        weights="u8[N, K // 2]", level="((w[n, k // 2] >> (k % 2 * 4)) & 15) - 8"
    ),
    8: QUANTIZED_PROGRAM.format(weights="i8[N, K]", level="w[n, k]"),
}


@dataclass(frozen=True)
class Quantized:
    N: ClassVar = 14336
    K: ClassVar = 4096
    GROUP: ClassVar = 128
    bits: int
    rows: int

    def program(self) -> Program:
        defines = {"N": self.N, "K": self.K, "GROUP": self.GROUP}
        return Program(QUANTIZED_BY_BITS[self.bits], defines, {"M": self.rows})


def convolutions() -> Iterator[tuple[str, Convolution]]:
    for batch, sides, channels in [(32, (56, 56), 256), (8, (16, 16, 16), 128)]:
        for groups, kind in itertools.product((1, 4), PASSES):
            name, each = (
                f"{len(sides)}d-{kind.removeprefix('backward_')}-g{groups}",
                channels // groups,
            )
            yield name, Convolution(kind, batch, sides, groups, each, each)


GEMMS = {
    "gemm-4096": Gemm(4096, 4096, 4096),
    "gemm-8192": Gemm(8192, 8192, 8192),
    "gemm-16-rows": Gemm(16, 8192, 8192),
    "gemm-128-rows": Gemm(128, 8192, 8192),
}
QUANTIZED = {
    f"int{bits}-{rows}": Quantized(bits, rows) for bits in (4, 8) for rows in (1, 16, 64, 256)
}
CONVOLUTIONS = dict(convolutions())

# Experts

EXPERTS, TOP = 32, 2


@dataclass(frozen=True)
class Layer:
    tokens: int
    hidden: int = 2048
    width: int = 768
    float8: bool = False

    def program(self) -> Program:
        rows = self.tokens * TOP
        workload = {
            "E": EXPERTS,
            "TOKENS": self.tokens,
            "ROWS": rows,
            "first": [e * rows // EXPERTS for e in range(EXPERTS + 1)],
        }
        sizes = {"HIDDEN": self.hidden, "WIDTH": self.width}
        return Program(example("moe_fp8" if self.float8 else "moe"), sizes, workload)


@dataclass(frozen=True)
class Routed:
    """A layer from the logits on, or one of the two kernels that route in it."""

    part: str
    tokens: int

    def program(self) -> Program:
        path = {
            "layer": "testdata/routing/moe_layer.yaml",
            "top-k": "testdata/routing/route_top_k.yaml",
            "sort": "examples/route_sort.yaml",
        }
        return Program(ROOT / path[self.part], {}, {"TOKENS": self.tokens})


EXPERT_LAYERS = {
    "moe-128": Layer(128),
    "moe-1024": Layer(1024),
    "moe-wide": Layer(256, 7168, 2048),
    **{f"fp8-{tokens}": Layer(tokens, float8=True) for tokens in (128, 256, 512, 1024)},
}
ROUTED = {
    f"{part}-{tokens}": Routed(part, tokens)
    for tokens in (128, 1024)
    for part in ("layer", "top-k", "sort")
}

# Streaming

ROWS, COLUMNS, VOCABULARY = 16384, 8192, 128256
RING_BYTES = 1 << 28  # far more than the L2 cache

ROW_PROGRAM = """\
dfc: 1
name: rows
inputs: {{x: "f32[R, N]"}}
outputs: {{y: "{output}"}}
tasks: {{{task}}}
axes: {{{axis}}}
stages:
  - map: |
      {body}
"""
SOFTMAX = ROW_PROGRAM.format(
    output="f32[R, N]",
    task="r: R",
    axis="t: N",
    body="e[t] = exp(x[r, t] - max(t: x[r, t]))\n      y[r, t] = e[t] / sum(t: e[t])",
)
ARGMAX = ROW_PROGRAM.format(
    output="i32[R]", task="r: R", axis="t: N", body="y[r] = argmax(t: x[r, t])"
)
COLUMN_SUM = ROW_PROGRAM.format(
    output="f32[N]", task="t: N", axis="r: R", body="y[t] = sum(r: x[r, t])"
)


@dataclass(frozen=True)
class Reduction:
    kind: str
    rows: int
    columns: int

    def program(self) -> Program:
        text = {"softmax": SOFTMAX, "argmax": ARGMAX, "column-sum": COLUMN_SUM}[self.kind]
        return Program(text, {"N": self.columns}, {"R": self.rows})


@dataclass(frozen=True)
class Ring:
    big: int
    small: int
    width: int
    dependent: bool = False

    @property
    def layers(self) -> int:
        return RING_BYTES // (self.small * self.width)

    def program(self) -> Program:
        text = example("ring_copy", {} if self.dependent else {"pdl: true": "pdl: false"})
        defines = {"LAYERS": self.layers, "BIG": self.big, "SMALL": self.small, "F": self.width}
        return Program(text, defines)


REDUCTIONS = {
    "softmax": Reduction("softmax", ROWS, 4096),
    "softmax-long": Reduction("softmax", 256, VOCABULARY),
    "argmax": Reduction("argmax", 256, VOCABULARY),
    "column-sum": Reduction("column-sum", ROWS, 4096),
}
RINGS = {
    "ring-576": Ring(266, 138, 576),
    "ring-576-pdl": Ring(266, 138, 576, dependent=True),
    "ring-2048": Ring(145, 17, 2048),
    "ring-5120": Ring(145, 17, 5120),
}

GROUPS: Mapping[str, Mapping[str, Shape]] = {
    "decode": VARIANTS,
    "paged": PAGED,
    "dense": {**GEMMS, "prefill": PREFILL, "prefill-softmax": replace(PREFILL, softmax=True)},
    "conv": CONVOLUTIONS,
    "quantized": QUANTIZED,
    "experts": {
        **EXPERT_LAYERS,
        **ROUTED,
        "mlp": Example("gated_mlp", edits={"silu(gate[f])": "gate[f] * sigmoid(gate[f])"}),
    },
    "stream": {
        "rmsnorm": Example(
            "rmsnorm",
            {"D": COLUMNS},
            {"ROWS": ROWS},
            {"mean(d: x[r, d] ** 2)": "sum(d: x[r, d] * x[r, d]) / D"},
        ),
        "transpose": Example("transpose", workload={"M": ROWS, "N": COLUMNS}),
        **REDUCTIONS,
        **RINGS,
    },
}
