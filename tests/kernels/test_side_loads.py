"""Decode with further loads in its fold, and with other layouts of its cache: a pipeline copies
them all ahead, and the result is right."""

import json

import pytest
from harness import EXAMPLES, edited, settings
from schedules import pins

DECODE = (EXAMPLES / "gqa_decode.yaml").read_text()
CALL = ["-DHKV=4", "-DD=64", *settings("--arg", {"B": 3, "length": [150, 0, 33]})]


def with_input(declaration, *edits):
    return [("  scale: f32", f"  side: {declaration}\n  scale: f32"), *edits]


def scaled(declaration, subscripts):
    return with_input(declaration, ("ELEM(p[t])", f"ELEM(p[t] * side[{subscripts}])"))


def biased(declaration, term):
    return with_input(declaration, ("s[t] = scale * sum", f"s[t] = {term} + scale * sum"))


def laid_out(name, shape, subscripts):
    return [
        (f"{name}: ELEM[PAGES, PAGE, HKV, D]", f"{name}: ELEM[PAGES, {shape}]"),
        (f"{name}[page[t], t % PAGE, h, d]", f"{name}[page[t], {subscripts}]"),
    ]


VARIANTS = {
    "scale_of_each_head": scaled("f32[PAGES, PAGE, HKV]", "page[t], t % PAGE, h"),
    "narrow_scale": scaled("bf16[PAGES, PAGE, HKV]", "page[t], t % PAGE, h"),
    "odd_rows_of_scales": scaled("f32[PAGES, PAGE, 5]", "page[t], t % PAGE, h + 1"),
    "scale_of_each_token": scaled("f32[PAGES, PAGE]", "page[t], t % PAGE"),
    "scale_of_each_page": scaled("f32[PAGES, HKV]", "page[t], h"),
    "bias": biased("f32[B, HKV * G, MAX_PAGES * PAGE]", "side[b, h * G + g, t]"),
    "unaligned_bias": biased("f32[B, MAX_PAGES * PAGE + 1]", "side[b, t + 1]"),
    "mask": biased("bool[B, MAX_PAGES * PAGE, 8]", "where(side[b, t, g] or t == 0, 0, -inf)"),
    "tokens_last": laid_out("v", "HKV, D, PAGE", "h, d, t % PAGE"),
    "blocks_of_eight": laid_out("k", "HKV, D // 8, PAGE, 8", "h, d // 8, t % PAGE, d % 8"),
}
every_variant = pytest.mark.parametrize("variant", VARIANTS)


@every_variant
@pytest.mark.parametrize(
    "schedule",
    ["policy=capacity", "pipeline=tma", "pipeline=async", "pipeline=double", "multiply=wgmma"],
)
def test_a_variant_is_right(dfc, device, variant, schedule):
    program = dfc.write(edited(DECODE, *VARIANTS[variant]))
    dfc.check(program, *CALL, *pins(schedule), device=device)


@every_variant
def test_all_but_the_page_table_is_copied_ahead(dfc, variant):
    text = edited(DECODE, *VARIANTS[variant])
    dfc("compile", dfc.write(text))
    buffers = json.loads((dfc.folder / "gqa_decode.json").read_text())["pipeline"]["buffers"]
    wanted = {"k", "v", "side"} if "side:" in text else {"k", "v"}
    assert {buffer["tensor"] for buffer in buffers} == wanted
