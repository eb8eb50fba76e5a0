"""The CTAs of a cluster each hold one tile of a row, and exchange the reductions along it."""

import pytest
from harness import assert_close, edited, settings

ROWS = """\
dfc: 1
name: rows
consts: {D: 1000}
inputs: {x: "bf16[R, D]", gain: "f32[D]"}
outputs: {y: "f32[R, D]"}
tasks: {r: R}
axes: {d: D}
stages:
  - map: |
      y[r, d] = softmax(d: x[r, d]) * gain[d]
workload: {R: 7}
"""
LINE = "y[r, d] = softmax(d: x[r, d]) * gain[d]"


def rows(*lines, edits=()):
    return edited(ROWS, (LINE, "\n      ".join(lines or [LINE])), *edits)


PRODUCT = """\
dfc: 1
name: rows
consts: {N: 328, K: 72}
inputs: {x: "f16[M, K]", w: "f16[N, K]", skip: "f16[M, N]"}
outputs: {y: "f16[M, N]", means: "f32[M]"}
tasks: {m: M}
axes: {n: N, k: K}
stages:
  - map: |
      h[n] = sum(k: x[m, k] * w[n, k]) + skip[m, n]
      means[m] = mean(n: h[n])
      y[m, n] = (h[n] - mean(n: h[n])) * rsqrt(var(n: h[n]) + 1e-5)
workload: {M: 150}
"""
# Each with its pins, and the CTAs that those make.
PROGRAMS = {
    "softmax": (ROWS, {}, 2),
    "odd_cluster": (ROWS, {"tile.d": 384}, 3),
    "largest_cluster": (rows(edits=[("1000", "1001")]), {"tile.d": 64, "tile.r": 2}, 16),
    "added_once": (
        rows(
            "top = max(d: x[r, d])",
            "y[r, d] = x[r, d] - top",
            "tops[r % 2] += top",
            edits=[("tasks:", 'inouts: {tops: "f32[2]"}\ntasks:')],
        ),
        {"tile.d": 256},
        4,
    ),
    "integers": (rows("y[r, d] = d - argmax(d: x[r, d]) + sum(d: d * r)"), {"tile.d": 256}, 4),
    "in_place": (
        rows("y[r, d] = y[r, d] / sum(d: abs(y[r, d]))", edits=[("outputs", "inouts")]),
        {},
        2,
    ),
    "columns": (
        edited(rows(edits=[("R: 7", "R: 40")]).replace("[R, D]", "[D, R]"), ("[r, d]", "[d, r]")),
        {"tile.d": 128},
        8,
    ),
    "ragged_tasks": (
        rows(edits=[("{r: R}", "{b: 2, r: b * 3 .. b * 4 + 3}")]),
        {},
        2,
    ),
    "product": (PRODUCT, {"tile.n": 128}, 3),
    "ping_pong": (PRODUCT, {"tile.m": 128, "tile.n": 128, "waves": "interwave"}, 3),
    "swapped": (PRODUCT, {"tile.m": 32, "tile.n": 64, "orient": "swapped"}, 6),
    "no_producers": (PRODUCT, {"tile.n": 256, "pipeline": "async", "multiply": "mma.sync"}, 2),
}


def spread(pins):
    return settings("--schedule", {"spread": "true", **pins})


def compiled(compiler, program, *options):
    compiler.skip_bodies()
    compiler.compile(program, *options, "-o", "out")
    return compiler.artifact("out/rows.json")


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_spread_row_is_right(dfc, compiler, device, name):
    text, pins, ctas = PROGRAMS[name]
    program = dfc.write(text)
    dfc.check(program, *spread(pins), device=device)
    assert compiled(compiler, program, *spread(pins))["launch"]["cluster"] == ctas


def test_a_row_with_an_exact_division_leaves_registers_for_it(dfc, compiler):
    text = rows("y[r, d] = softmax(d: x[r, d])", edits=[("bf16[R, D]", "f32[R, D]")])
    compiler.compile(dfc.write(text), "-DD=128256", "-DR=256", "-o", "out")
    assert compiler.artifact("out/rows.json")["resources"]["spill_bytes"] == 0


def test_the_bits_repeat(dfc, device):
    """Whichever CTA is first, and however many clusters there are."""
    program, options = dfc.write(ROWS), spread({"tile.d": 192})
    inputs, first = dfc.run_workload(program, *options, device=device)
    again = dfc.run(program, *options, "--schedule=sms=6", device=device, inputs=inputs)
    assert_close(again["y"], first["y"])


@pytest.mark.parametrize(
    ("text", "sizes", "index"),
    [
        (ROWS, ["-DD=128256", "-DR=256"], "d"),
        (PRODUCT, ["-DN=768", "-DK=3072", "-DM=32768"], "n"),
        (ROWS, ["-DD=4096", "-DR=256"], None),
        (PRODUCT, ["-DN=128", "-DK=3072", "-DM=32768"], None),
    ],
)
def test_only_a_row_that_is_too_long_for_one_cta_is_spread(dfc, compiler, text, sizes, index):
    tiles = compiled(compiler, dfc.write(text), *sizes)["schedule"]["tiles"]
    assert [name for name, tile in tiles.items() if tile["kind"] == "spread"] == [index] * bool(
        index
    )


@pytest.mark.parametrize(
    ("text", "options", "reason"),
    [
        (ROWS, ["--target=sm_80"], "sm_80 has no clusters"),
        (ROWS, ["--schedule=tile.d=32"], "d would take 32 CTAs"),
        (ROWS, ["--schedule=policy=capacity"], "the schedule pins another"),
        (PRODUCT, ["-DN=8192"], "n would take 32 CTAs"),
        (rows(edits=[("consts: {D: 1000}\n", "")]), [], "an axis of a constant length"),
        (rows("y[r, d] = cumsum(d: x[r, d]) / sum(d: x[r, d])"), [], "an axis of a constant"),
        (
            rows("y[r, d] = y[r, D - 1 - d] / sum(d: x[r, d])", edits=[("outputs", "inouts")]),
            [],
            "an axis of a constant",
        ),
    ],
)
def test_a_spread_that_cannot_be_had_is_refused(dfc, text, options, reason):
    said = dfc("compile", dfc.write(text), *spread({}), *options, status=1).stderr
    assert "spread=true is not possible" in said
    assert reason in said
