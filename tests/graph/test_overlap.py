"""Steps of a graph that start before the step before has ended, and steps that are fused."""

import json
import re

import pytest
from harness import ROOT, edited

BLOCK = """\
dfc: 1
name: block
consts: {K: 192, N: 40, ROWS: 1}
inputs:
  x: bf16[M, K]
  gain: bf16[K]
  w: bf16[N, K]
  u: bf16[N, K]
outputs:
  y: bf16[M, N]
  z: bf16[M, N]
temps:
  stream: bf16[M, K]
  normed: bf16[M, K]
graph:
  - name: start
    tasks: {i: M, c: K}
    stages: [map: "stream[i, c] = 2 * x[i, c]"]
  - name: norm
    tasks: {i: M}
    axes: {c: K}
    stages:
      - map: |
          normed[i, c] = stream[i, c] * rsqrt(mean(c: stream[i, c] * stream[i, c]) + 1e-5) * gain[c]
  - name: left
    tasks: {i: M, j: N}
    axes: {c: K}
    stages: [map: "y[i, j] = sum(c: normed[i, c] * w[j, c])"]
  - name: right
    tasks: {j: N, i: M}
    axes: {k: K}
    stages: [map: "z[i, j] = y[i, j] + sum(k: u[j, k] * normed[i, k])"]
workload: {M: ROWS}
"""
BETWEEN = """\
  - name: between
    tasks: {i: M, c: K}
    stages: [map: "STATEMENT"]
  - name: right
"""
UNFUSED = ["start", "norm", "left", "right"]


def steps_of(compiler, text, *options):
    compiler.compile(compiler.write(text, "block.yaml"), *options)
    nodes = compiler.artifact("block.json")["graph"]["nodes"]
    return [node["program"].split("_", 2)[2] for node in nodes]


def between(statement):
    return edited(BLOCK, ("  - name: right\n", BETWEEN.replace("STATEMENT", statement)))


@pytest.mark.parametrize("rows", [1, 3])
def test_a_norm_goes_into_the_products_that_read_it(compiler, rows):
    assert steps_of(compiler, BLOCK, f"-DROWS={rows}") == ["start", "norm_left", "norm_right"]


@pytest.mark.parametrize(
    "edits",
    [
        {},
        {"normed[i, k]": "normed[M - 1 - i, K - 1 - k]"},
        {"y[i, j] + sum": "normed[i, j] + sum"},
        {"* gain[c]": "* max(c: gain[c]) + i"},
    ],
    ids=["plain", "reversed", "read twice", "two reductions"],
)
def test_fused_steps_compute_what_the_separate_ones_do(dfc, edits):
    path = dfc.write(edited(BLOCK, *edits.items()), "block.yaml")
    assert "norm_right" in dfc("explain", path, "-DROWS=3").stdout
    assert "the fused steps give what the written ones do" in dfc.check(
        path, "-DROWS=3", device="ref"
    )


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (BLOCK, ["-DROWS=24"]),
        (BLOCK, ["--schedule=nests=whole"]),
        (
            edited(
                BLOCK,
                ("  normed: bf16[M, K]\n", ""),
                ("outputs:", "outputs:\n  normed: bf16[M, K]"),
            ),
            [],
        ),
        (edited(BLOCK, ("name: right\n", "name: right\n    on: gpu0.side\n")), []),
        (between("stream[i, c] = x[i, c]"), []),
        (between("normed[i, c] = -normed[i, c]"), []),
    ],
    ids=["many rows", "a pin", "an output", "another stream", "its input changes", "it changes"],
)
def test_a_step_stays_where_its_readers_could_not_repeat_it(compiler, text, options):
    assert [name for name in steps_of(compiler, text, *options) if name != "between"] == UNFUSED


@pytest.mark.parametrize(
    "options",
    [["-DROWS=1"], ["-DROWS=3", "-DK=2048", "-DN=9"], ["-DROWS=24", "-DK=4096"]],
    ids=["held", "held by several warps", "in a ring"],
)
def test_steps_touch_only_their_weights_before_they_wait(dfc, device, options):
    """The emulator faults at any other access."""
    path = dfc.write(BLOCK, "block.yaml")
    assert "the whole graph gives what its steps do" in dfc.check(path, *options, device=device)


@pytest.mark.parametrize(
    ("rows", "load"), [(1, r"ld\.global\.v4"), (24, r"cp\.async\.bulk\.tensor")]
)
def test_weights_are_on_their_way_before_the_wait(compiler, rows, load):
    steps_of(compiler, BLOCK, f"-DROWS={rows}", "--emit=ptx")
    ptx = (compiler.folder / "block.ptx").read_text()
    (left,) = (entry for entry in ptx.split(".entry ") if re.match(r"\w+_left\(", entry))
    before_the_load = left[: re.search(load, left).start()]
    assert "griddepcontrol.launch_dependents" in before_the_load
    # The computing warps of a pipeline come first in the text, and wait before they store.
    assert before_the_load.count("griddepcontrol.wait") <= (rows > 1)


def test_the_short_form_of_a_model_is_right(dfc, device):
    sizes = {"LAYERS": 2, "HIDDEN": 72, "WIDTH": 96, "HKV": 2, "D": 16, "VOCAB": 50, "SLOTS": 260}
    options = [f"-D{name}={value}" for name, value in sizes.items()]
    report = dfc.check(ROOT / "benchmarks/layers/model.yaml", *options, device=device)
    assert "the whole graph gives what its steps do" in report


def kernels_of_model(compiler, **sizes):
    options = [f"-D{name}={value}" for name, value in (sizes | {"LAYERS": 1}).items()]
    compiler.compile(ROOT / "benchmarks/layers/model.yaml", *options)
    kernels = compiler.artifact("layers.json")["kernels"]
    return {name.split("_", 2)[2]: kernel for name, kernel in kernels.items()}


def test_a_short_dense_cache_is_shared_by_a_cluster(compiler):
    """No call can make its range much longer, so stream-K would buy nothing."""
    scheduler = kernels_of_model(compiler)["attend"]["scheduler"]
    assert scheduler["policy"] == "cluster_local"


def test_streamed_weights_do_not_wait_for_a_product_in_flight(compiler):
    """With two pipeline stages, that would leave one load in flight at a time."""
    kernel = kernels_of_model(compiler, B=32, HIDDEN=4096, WIDTH=14336)["swiglu"]
    assert kernel["pipeline"]["stages"] > 2 or kernel["pipeline"]["overlap"] == "none"


def test_a_trace_shows_the_steps_overlap(dfc, device):
    path = dfc.write(BLOCK, "block.yaml")
    report = dfc("trace", path, "--device", device, "-o", "trace.json").stdout
    events = json.loads((dfc.folder / "trace.json").read_text())["traceEvents"]
    lanes = {event["args"]["lane"] for event in events if event["ph"] == "X"}
    assert lanes == {f"node {node}: compute warps" for node in range(3)}
    if device == "cuda":
        assert float(re.search(r"block_2_norm_right +1 +(\S+)", report)[1]) > 0
