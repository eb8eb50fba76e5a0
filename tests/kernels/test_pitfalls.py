"""Inputs that break kernels elsewhere. Odd head sizes, widths, strides and masked parts are among
the cases of programs.py."""

import example_models
import numpy as np
import pytest
from harness import EXAMPLES, FEATURES, assert_close, edited, settings
from programs import DECODE, assert_matches
from tensors import Tensor

GQA = EXAMPLES / "gqa_decode.yaml"
SMALL = ["-DHKV=2", "-DD=64"]


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape)


def decode_inputs(table, length, pages=6, page=16):
    return {
        "q": Tensor.of("bf16", normal(len(length), 8, 64)),
        "k": Tensor.of("bf16", normal(pages, page, 2, 64, seed=1)),
        "v": Tensor.of("bf16", normal(pages, page, 2, 64, seed=2)),
        "table": Tensor.of("i32", table),
        "length": Tensor.of("i32", length),
        "scale": Tensor.of("f32", 0.125),
    }


@pytest.mark.parametrize("length", [[0, 70, 0], [0, 0, 0], []], ids=["some", "all", "no_batch"])
def test_empty_sequences_are_finalized(dfc, device, length):
    batch = len(length)
    stale = {
        "out": Tensor.of("bf16", np.full((batch, 4, 512), 7)),
        "lse": Tensor.of("f32", np.full((batch, 4), 7)),
        "length": Tensor.of("i32", length),
    }
    outputs = dfc.run(EXAMPLES / "mla_decode.yaml", "-DH=4", device=device, inputs=stale)
    empty = np.equal(length, 0)
    assert outputs["out"].bits.shape == (batch, 4, 512)
    assert (outputs["out"].values[empty] == 0).all()
    assert (outputs["lse"].values[empty] == -np.inf).all()
    assert np.isfinite(outputs["lse"].values[~empty]).all()


def test_unused_slots_and_table_entries_change_no_bit(dfc, device):
    clean = decode_inputs([[3, 1, 4, 2, 0, 0]], [13], page=4)
    dirty = decode_inputs([[3, 1, 4, 2, -1, -1]], [13], page=4)
    for inputs, filler in [(clean, 0), (dirty, np.nan)]:
        for cache in (inputs["k"].bits, inputs["v"].bits):
            cache[2, 1:] = cache[0] = cache[5] = Tensor.of("bf16", filler).bits
    results = [dfc.run(GQA, *SMALL, "-DPAGE=4", device=device, inputs=x) for x in (clean, dirty)]
    assert_matches(example_models.gqa_decode, clean, results[0])
    np.testing.assert_array_equal(results[0]["out"].bits, results[1]["out"].bits)


def test_a_page_beyond_element_two_to_the_31(dfc, device):
    """The pages are far apart, so that the 4 GiB between them take no memory on the host."""
    spread = "  k:\n    strides: [1 << 24, HKV * D, D, 1]\n    type: ELEM"
    inputs = decode_inputs([[129, 1, 128]], [40], pages=130)
    program = dfc.write(edited(DECODE, ("  k: ELEM", spread)))
    outputs = dfc.run(program, *SMALL, device=device, inputs=inputs)
    assert_matches(example_models.gqa_decode, inputs, outputs)


def test_more_than_65536_tasks(dfc, device):
    dfc.check(EXAMPLES / "rmsnorm.yaml", "-DD=3", "--arg=ROWS=66000", device=device)


def test_one_task_of_a_million_positions(dfc, device):
    """It is cut into more pieces than its state has elements."""
    options = ["-DV=1000000", "--arg=label=[999999]"]
    inputs, outputs = dfc.run_workload(EXAMPLES / "cross_entropy.yaml", *options, device=device)
    assert_matches(example_models.cross_entropy, inputs, outputs)


def test_a_page_outside_the_cache_reads_as_zeros(dfc, device):
    inputs = decode_inputs([[2, 6, 1], [-5, 3, 2**31 - 1]], [40, 48])
    outputs = dfc.run(GQA, *SMALL, device=device, inputs=inputs)
    inputs["table"] = Tensor.of("i32", [[2, 0, 1], [0, 3, 0]])
    inputs["k"].bits[0] = inputs["v"].bits[0] = 0
    assert_matches(example_models.gqa_decode, inputs, outputs)


def test_a_length_past_the_table_reads_page_zero(dfc, device):
    inputs = decode_inputs([[2, 1], [4, 3]], [60, 32])
    outputs = dfc.run(GQA, *SMALL, device=device, inputs=inputs)
    inputs["table"] = Tensor.of("i32", [[2, 1, 0, 0], [4, 3, 0, 0]])
    assert_matches(example_models.gqa_decode, inputs, outputs)


def test_a_token_outside_its_tensor_is_dropped(dfc, device):
    options = ["-DHIDDEN=64", "-DWIDTH=32", "--arg=token[r]=r * 3 - 20"]
    inputs, outputs = dfc.run_workload(EXAMPLES / "moe.yaml", *options, device=device)
    inside = (inputs["token"].bits >= 0) & (inputs["token"].bits < 12)
    inputs["token"].bits *= inside
    inputs["share"].bits *= inside
    assert_matches(example_models.moe, inputs, outputs)


def test_a_store_outside_its_tensor_is_dropped(dfc, device):
    to = {"N": 5, "M": 4, "to": [4, 2, 2**31 - 1, 0, 1000]}
    program = FEATURES / "scatter.yaml"
    inputs, outputs = dfc.run_workload(program, *settings("--arg", to), device=device)
    wanted = inputs["y"]
    wanted.bits[[2, 0]] = inputs["x"].bits[[1, 3]]
    assert_close(outputs["y"], wanted)


@pytest.mark.parametrize("cache", ["k", "v"])
def test_a_nan_stays_in_its_sequence(dfc, device, cache):
    inputs = decode_inputs([[0], [1], [2]], [5, 5, 5])
    wanted = dfc.run(GQA, *SMALL, device=device, inputs=inputs)["out"].values
    wanted[1] = np.nan
    inputs[cache].bits[1, 2] = Tensor.of("bf16", np.nan).bits
    out = dfc.run(GQA, *SMALL, device=device, inputs=inputs)["out"].values
    np.testing.assert_array_equal(out, wanted)


def test_the_order_of_events_changes_no_bit(dfc, device):
    options = [*SMALL, "--arg=length=[900, 0, 37]"]
    first, second = (dfc.run(GQA, *options, f"--seed={seed}", device=device) for seed in (1, 1001))
    np.testing.assert_array_equal(first["out"].bits, second["out"].bits)


def test_batch_invariance_hides_the_other_tasks(dfc, device):
    def first_sequence(length):
        inputs = decode_inputs(np.arange(100).reshape(2, 50), length, pages=100)
        options = [*SMALL, "--schedule=batch_invariant=true"]
        return dfc.run(GQA, *options, device=device, inputs=inputs)["out"].bits[0]

    np.testing.assert_array_equal(first_sequence([700, 3]), first_sequence([700, 800]))
