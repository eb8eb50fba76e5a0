"""The texts of the Schedules and the Tile IR hold all of them, as round_trip.c judges it."""

import pytest
from harness import PIPELINES, SHIPPED_EXAMPLES, settings
from tile_opt import tile_opt

from benchmarks import catalog
from benchmarks.toolchain import write_program
from scripts.random_programs.check import without_refused
from scripts.random_programs.draws import Draws
from scripts.random_programs.generate import FAMILIES, generate
from scripts.random_programs.respell import Spelling

# The models are graphs of programs.
SUITE = [case for case in catalog.select(["suite"]) if "model" not in case.groups]
PINNED = [
    *(("gemm", {"pipeline": pipeline}) for pipeline in PIPELINES),
    ("gemm", {"multicast": 2}),
    ("prefill", {"waves": "interwave"}),
    ("gqa_decode", {"plan": "host", "policy": "minimax", "reduce": "tree"}),
    ("gqa_decode", {"policy": "cluster_local"}),
    ("ssm_scan", {"chain": "true"}),
    ("gated_mlp", {"transport": "global"}),
    ("lora", {"transport": "cluster"}),
]


def assert_all_same(result):
    kernels = result.stdout.splitlines()
    assert kernels and all(line.endswith(": same") for line in kernels), result.stderr


@pytest.mark.parametrize("options", [[], ["--trace"]], ids=["plain", "traced"])
@pytest.mark.parametrize("path", sorted(SHIPPED_EXAMPLES.glob("*.yaml")), ids=lambda p: p.stem)
def test_an_example(path, options):
    assert_all_same(tile_opt("round-trip", path, *options))


@pytest.mark.parametrize(("name", "pins"), PINNED, ids=str)
def test_a_pinned_schedule(name, pins):
    path = SHIPPED_EXAMPLES / f"{name}.yaml"
    assert_all_same(tile_opt("round-trip", path, *settings("--schedule", pins)))


@pytest.mark.parametrize("case", SUITE, ids=lambda case: case.name)
def test_a_case_of_the_suite(tmp_path, case):
    assert_all_same(tile_opt("round-trip", *write_program(case.program(), tmp_path)))


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("family", ["chains", "stencils"])
def test_a_random_chain_with_random_edges(tmp_path, family, seed):
    path = tmp_path / "sample.yaml"
    path.write_text(str(Spelling.of(FAMILIES[family](Draws(seed, family)))))
    assert_all_same(tile_opt("round-trip", path, "--schedule=nests=random"))


@pytest.mark.parametrize("seed", range(36))
def test_a_random_program(tmp_path, seed):
    """Without the pins that the compiler refuses."""
    case = generate(seed, "general" if seed % 8 else "chains")
    path, lines = tmp_path / "sample.yaml", case.text.splitlines()
    options = [option for option in case.emulator_options if option.startswith("--target")]
    options += [] if seed % 3 else ["--trace"]
    while True:
        path.write_text("\n".join(lines) + "\n")
        result = tile_opt("round-trip", path, *options, status=(0, 1))
        if result.stdout or "schedule:" not in lines or "internal error" in result.stderr:
            break
        lines = without_refused(lines, result.stderr)
    assert_all_same(result)
