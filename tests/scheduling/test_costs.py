"""What the cost model counts, and its promises: of the roofline, and of the baseline."""

import json
from itertools import count, islice

import pytest
from harness import ROOT
from respellings import respelled

from benchmarks import catalog, toolchain
from scripts.random_programs.generate import FAMILIES

PROGRAMS = 12  # of each family
LONGEST = 1300  # characters: a longer program may take seconds to compile
CARD = json.loads((ROOT / "policy-records/h100.json").read_text())
# Random programs are small. On these cards their bytes or their arithmetic still outweigh a launch.
CARDS = {
    "usual": {},
    "slow memory": {"memory_gb_per_s": 0.01},
    "slow arithmetic": {"fma_lanes": 0.001, "group_products": 0.01, "warp_products": 0.01},
}


@pytest.fixture
def nests_of(compiler):
    compiler.skip_bodies()

    def compile_program(*words, **constants):
        card = json.dumps(CARD | {"constants": CARD["constants"] | constants})
        model = compiler.write(card, "card.json")
        said = compiler("compile", *words, f"--cost-model={model}", "--no-cache", "-o", "out")
        (path,) = (compiler.folder / "out").glob("*.json")
        return json.loads(path.read_text())["nests"] | {"said": said.stderr}

    return compile_program


def rivals_of(nests):
    return {rival["id"]: rival["cost_us"] for rival in nests["candidates"]}


def random_programs(family):
    pairs = (respelled("with_marks", family, seed) for seed in count())
    return islice((pair[0] for pair in pairs if pair and len(pair[0]) < LONGEST), PROGRAMS)


@pytest.mark.parametrize("card", CARDS)
@pytest.mark.parametrize("family", FAMILIES)
def test_a_choice_lies_between_the_roofline_and_the_baseline(compiler, nests_of, family, card):
    """The roofline is cut down to the least price, which should seldom be needed."""
    compared = cut_down = 0
    for text in random_programs(family):
        nests = nests_of(compiler.write(text), **CARDS[card])
        rivals = rivals_of(nests)
        assert all(nests["roofline_cost_us"] <= us for us in rivals.values()), text
        cut_down += nests["roofline_cost_us"] in rivals.values()
        if "every edge cut" in rivals:
            compared += 1
            assert nests["cost_us"] <= rivals["every edge cut"], text
    assert compared >= PROGRAMS / 2 and cut_down <= 2


@pytest.mark.parametrize(
    "name",
    [
        "mixed-16",  # ragged tasks, which bound the range of keys
        "serve_mixed",
        "op_conv_transposed",  # most terms are masked as written
        "op_recurrence",  # a store in each chunk
        "sci_csr",  # a tile of many short rows
        "serve_route",  # a store at a subscript that is a sum
        "serve_ssd_prefill",  # rows at subscripts that load
    ],
)
def test_the_roofline_is_below_every_price(compiler, nests_of, name):
    nests = nests_of(*toolchain.write_program(catalog.CASES[name].program(), compiler.folder))
    assert 1.6 < nests["roofline_cost_us"] < min(rivals_of(nests).values())


@pytest.mark.parametrize("new", ["1", "1 + 500 * (1 - min(b, 1))"])
def test_the_roofline_counts_each_key_once(compiler, nests_of, new):
    """However many queries its sequence has."""
    text = """
        dfc: 1
        name: sample
        inputs: {k: "f32[B, T, 64]", new: "i32[B]", length: "i32[B]"}
        outputs: {y: "f32[B, 512]"}
        tasks: {b: B, i: "new[b]"}
        axes: {t: "length[b] - new[b] + i + 1", d: 64}
        stages:
          - map: "y[b, i] = sum(t, d: k[b, t, d])"
        workload: {B: 64, T: 9000, "length[b]": "9000 - 8000 * min(b, 1)", "new[b]": "%s"}
    """
    nests = nests_of(compiler.write(text % new), memory_gb_per_s=1)
    assert nests["roofline_cost_us"] == pytest.approx((9000 + 63 * 1000) * 256 / 1e3, rel=0.01)


def test_a_baseline_that_is_passed_over_says_why(compiler, nests_of):
    program = catalog.CASES["op_conv_first"].program()
    for rate in (4, 6, 8, 12):
        words = toolchain.write_program(program, compiler.folder)
        nests = nests_of(*words, unbuffered_elements=rate)
        ((name, us),) = (item for item in rivals_of(nests).items() if "every" in item[0])
        if us < rivals_of(nests)["as written"] < 1.3 * us:
            assert name == "every edge cut, but its temporaries are larger than the arguments"
            return
    pytest.fail("the baseline never gains a little")


ROWS = """\
dfc: 1
name: sample
inputs: {x: "i32[B, T]", length: "i32[B]", table: "f32[1000000]"}
outputs: {y: "f32[B]"}
tasks: {b: B}
axes: {t: "%s"}
stages:
%s
workload: {B: %d, T: 4096, "length[b]": "%s"}
"""
STEPS = """\
  - partial: {over: t, step: 1, state: {h: 0}, body: "h = sin(h + x[b, t])"}
  - finalize: y[b] = h"""


def summing(term):
    return ROWS % ("T", f'  - map: "y[b] = sum(t: {term})"', 16384, 0)


def test_integer_instructions_count(compiler, nests_of):
    term = "x[b, t]"
    plain = nests_of(compiler.write(summing(term)))
    for shift in range(1, 7):
        term = f"i32(max({term} ^ {shift}, x[b, t] >> {shift}) * min(x[b, t], {shift}))"
    text = compiler.write(summing(term))
    assert nests_of(text, logic_lanes=16)["cost_us"] > 3 * plain["cost_us"]
    assert "its instructions take longer" in nests_of(text, logic_lanes=16)["said"]


def test_each_gathered_element_counts(compiler, nests_of):
    plain = nests_of(compiler.write(summing("x[b, t] * table[t]")))
    gathered = nests_of(compiler.write(summing("table[x[b, t]]")))
    assert gathered["cost_us"] > 3 * plain["cost_us"]
    assert "each element of this load is a request of its own" in gathered["said"]


def test_the_longest_chain_of_steps_counts_however_idle_the_others_are(compiler, nests_of):
    def time(lengths):
        return nests_of(compiler.write(ROWS % ("length[b]", STEPS, 64, lengths)))["cost_us"]

    assert time("4096 - min(b, 1) * 4090") == pytest.approx(time("4096"), rel=0.05)
    assert time("4096") > 10 * time("64")
