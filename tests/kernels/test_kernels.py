"""Generated kernels against the reference evaluator, which test_reference.py holds to NumPy."""

import json

import pytest
from harness import EXAMPLES, SHIPPED_EXAMPLES, SMALL_WORKLOADS, settings
from programs import EXAMPLE_CASES, every_case

LARGE = sorted(
    path.relative_to(SHIPPED_EXAMPLES)
    for pattern in ("*.yaml", "conv/*.yaml")
    for path in SHIPPED_EXAMPLES.glob(pattern)
    if (SMALL_WORKLOADS / path.name).exists()
)


@every_case
def test_kernel_agrees_with_the_reference(dfc, device, case):
    dfc.check(dfc.write(case.text), *case.options, device=device)


@pytest.mark.parametrize("path", LARGE, ids=lambda path: path.stem)
def test_the_tiles_for_an_examples_real_workload_are_right_on_its_small_one(dfc, device, path):
    case = EXAMPLE_CASES.get(path.stem)
    dfc("compile", SHIPPED_EXAMPLES / path, *settings("-D", case.defines if case else {}))
    artifact = json.loads((dfc.folder / f"{path.stem}.json").read_text())
    chosen = [
        *artifact["schedule"]["selected"].split(),
        f"candidate={artifact['scheduler']['selected']}",
    ]
    pins = [f"--schedule={pin}" for pin in chosen]
    dfc.check(EXAMPLES / path, *(case.options if case else []), *pins, device=device)
