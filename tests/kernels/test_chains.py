"""Scans that the SMs share in one pass, against NumPy.

Small tiles make many links of a short range, so that groups close and the ring goes round."""

import json
import textwrap

import numpy as np
import pytest
from harness import assert_close, settings
from tensors import Tensor

SMALL = {"chain": "true", "tile.t": 32, "warps": 2}
LENGTHS = [4300, 0, 1, 33, 2048]


def program(dfc, stages, arguments, axes='t: "length[r]"', **workload):
    head = f"dfc: 1\nname: chained\n{textwrap.dedent(arguments)}\ntasks: {{r: R}}\naxes: {{{axes}}}"
    return dfc.write(f"{head}\nstages:\n{textwrap.dedent(stages)}\nworkload: {workload}\n")


ROWS = """
    inputs: {x: "f32[R, T]", length: "i32[R]"}
    outputs: {y: "f32[R, T]", last: "f32[R]"}"""


def rows():
    x = np.random.default_rng(0).normal(size=(len(LENGTHS), max(LENGTHS)))
    return {"x": Tensor.of("f32", x), "length": Tensor.of("i32", LENGTHS)}


def scheduler(dfc, path, *options):
    dfc("compile", path, "-o", "out", *options)
    found = json.loads((dfc.folder / "out" / "chained.json").read_text())
    return found["scheduler"] | {"nests": len(found.get("kernels", [found]))}


def loop(step, start, x):
    states = [start]
    for element in x:
        states.append(step(states[-1], element))
    return np.array(states[1:]), states[-1]


def compacted(x):
    kept = x[x > 0.5]
    return np.pad(kept, (0, len(x) - len(kept))), len(kept)


def rotated(x):
    states, final = loop(lambda z, u: z * np.exp(1j * u), 1, x)
    return states.real, final.imag


# The stages, the pins, and what a row gives: `y` and `last`.
CASES = {
    "sums": (
        """
        - map: |
            y[r, t] = cumsum(t: x[r, t]) + cummax(t: x[r, t]) * cumprod(t: 1 + x[r, t] / 64)
            last[r] = min(min(t: x[r, t]), 9)""",
        SMALL,
        lambda x: (
            np.cumsum(x) + np.maximum.accumulate(x) * np.cumprod(1 + x / 64),
            x.min(initial=9),
        ),
    ),
    "compaction": (
        """
        - map: |
            keep[t] = x[r, t] > 0.5
            y[r, cumsum(t: keep[t]) - 1] = x[r, t] if keep[t]
            last[r] = sum(t: keep[t])""",
        SMALL | {"tile.t": 128},
        compacted,
    ),
    "sums_of_sums": (
        """
        - map: |
            c[t] = cumsum(t: x[r, t] > 0)
            y[r, t] = cummax(t: 2 * c[t] - t)
            last[r] = sum(t: c[t] % 3 == 0)""",
        SMALL,
        lambda x: (
            np.maximum.accumulate(2 * np.cumsum(x > 0) - np.arange(len(x))),
            np.sum(np.cumsum(x > 0) % 3 == 0),
        ),
    ),
    "recurrence": (
        """
        - partial:
            over: t
            step: 1
            state: {s: 3}
            body: |
              s = where(x[r, t] > 3, 1, s * (1 - x[r, t] / 256) + 1)
              y[r, t] = s
        - finalize: last[r] = s""",
        SMALL,
        lambda x: loop(lambda s, u: 1 if u > 3 else s * (1 - u / 256) + 1, 3, x),
    ),
    # The merge does not commute.
    "written": (
        """
        - partial:
            over: t
            state: {at: i32(-1), seen: 0}
            body: |
              latest[t] = max(at, cummax(t: where(x[r, t] > 2.5, t, -1)))
              y[r, t] = latest[t] + seen + cumsum(t: x[r, t])
              at = max(at, max(t: where(x[r, t] > 2.5, t, -1)))
              seen += sum(t: x[r, t])
        - reduce: |
            at = where(right.at < 0, left.at, right.at)
            seen = left.seen + right.seen
        - finalize: last[r] = at""",
        SMALL,
        lambda x: (
            np.maximum.accumulate(np.where(x > 2.5, np.arange(len(x)), -1)) + np.cumsum(x),
            np.flatnonzero(x > 2.5).max(initial=-1),
        ),
    ),
    # Each state needs the other, so only the `reduce` lets SMs share it.
    "steps": (
        """
        - partial:
            over: t
            step: 1
            state: {p: 1, q: 0}
            body: |
              turned = p * cos(x[r, t]) - q * sin(x[r, t])
              q = p * sin(x[r, t]) + q * cos(x[r, t])
              p = turned
              y[r, t] = p
        - reduce: |
            p = left.p * right.p - left.q * right.q
            q = left.p * right.q + left.q * right.p
        - finalize: last[r] = q""",
        {"chain": "true"},
        rotated,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_ragged_rows(dfc, device, name):
    stages, pins, model = CASES[name]
    inputs = rows()
    path = program(dfc, stages, ROWS, R=5, T=4300, length=900)
    got = dfc.run(path, *settings("--schedule", pins), device=device, inputs=inputs)
    for row, length in enumerate(LENGTHS):
        y, last = model(inputs["x"].values[row, :length])
        np.testing.assert_allclose(got["y"].values[row, :length], y, rtol=1e-3, atol=1e-3)
        np.testing.assert_allclose(got["last"].values[row], last, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", CASES)
def test_few_long_rows_are_chained_unasked(dfc, name):
    path = program(dfc, CASES[name][0], ROWS, R=3, T=4_000_000, length=3_000_000)
    found = scheduler(dfc, path)
    assert "chain" in found and found["nests"] == 1


def test_a_count_that_could_be_split_joins_the_chain(dfc):
    path = program(dfc, CASES["compaction"][0], ROWS, axes="t: T", R=1, T=20_000_000)
    found = scheduler(dfc, path)
    assert "chain" in found and found["nests"] == 1


def test_many_rows_are_not(dfc):
    path = program(dfc, CASES["sums"][0], ROWS, axes="t: T", R=4096, T=20_000)
    assert "chain" not in scheduler(dfc, path)


COLUMNS = 'inouts: {x: "f32[R, T, 20]"}'
DOWN_COLUMNS = """
    - map: |
        x[r, t, c] = cumsum(t: x[r, t, c])"""


def test_columns_in_place(dfc, device):
    path = program(dfc, DOWN_COLUMNS, COLUMNS, axes="t: T, c: 20", R=3, T=700)
    pins = settings("--schedule", SMALL | {"tile.t": 16, "tile.r": 1})
    found = scheduler(dfc, path, *pins)
    assert found["in_place"] == {"x": "barrier"} and found["chain"]["abreast"] > 1
    inputs, got = dfc.run_workload(path, *pins, device=device)
    assert_close(got["x"], np.cumsum(inputs["x"].values, axis=1))


def test_the_bits_depend_on_no_timing_and_no_grid(dfc, device):
    path = program(dfc, CASES["recurrence"][0], ROWS, axes="t: T", R=2, T=4300, length=0)
    found = []
    for sms, seed in [(1, 1), (3, 1001), (8, 2001)]:
        options = settings("--schedule", SMALL | {"sms": sms}) + ["--seed", seed] * (
            device == "emu"
        )
        found.append(dfc.run(path, *options, device=device, inputs=rows())["y"])
        assert_close(found[-1], found[0])


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("y[r, t] = x[r, t]", "the program has no scan"),
        ("y[r, t] = cumsum(t: x[r, t]) / sum(t: x[r, t])", "a result of the whole scanned axis"),
    ],
)
def test_a_pin_that_cannot_be_had_says_why(dfc, statement, reason):
    path = program(dfc, f"- map: |\n    {statement}\n    last[r] = 0", ROWS)
    failure = dfc("compile", path, "--schedule=chain=true", status=1)
    assert f"chain=true is not possible: {reason}" in failure.stderr


CARRIED = """
    - map: |
        trace_begin("whole")
        first[r] = x[r, 0]
    - partial:
        over: t
        step: 1
        state: {s: "carried[r]"}
        body: |
          s = s / 2 + x[r, t]
          y[r, t] = s
    - finalize: |
        carried[r] = s
        %s
        trace_end("whole")"""
CARRIED_ARGUMENTS = """
    outputs: {y: "f32[R, T]", first: "f32[R]"}
    inouts: {x: "f32[R, T]", carried: "f32[R]"}"""


@pytest.mark.parametrize(
    ("more", "in_place"), [("", {}), ("x[r, 1] = s", {"x": "snapshot"})], ids=["state", "input"]
)
def test_the_last_link_overwrites_nothing_that_another_needs(dfc, device, more, in_place):
    path = program(dfc, CARRIED % more, CARRIED_ARGUMENTS, axes="t: T", R=2, T=300)
    pins = settings("--schedule", SMALL)
    assert scheduler(dfc, path, *pins)["in_place"] == {"carried": "barrier"} | in_place
    dfc.check(path, *pins, device=device)


def test_a_range_around_a_chain_is_traced_by_the_last_link(dfc):
    path = program(dfc, CARRIED % "", CARRIED_ARGUMENTS, axes="t: T", R=2, T=300)
    pins = settings("--schedule", SMALL | {"tile.r": 1})
    dfc("trace", path, "--device=emu", *pins, "-o", "trace.json")
    events = json.loads((dfc.folder / "trace.json").read_text())["traceEvents"]
    names = [event["name"] for event in events if event["ph"] == "X"]
    assert (names.count("item"), names.count("look back"), names.count("whole")) == (20, 20, 2)
