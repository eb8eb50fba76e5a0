"""docs/architecture.md shows what the compiler really prints."""

import re

from harness import ROOT

PAGE = (ROOT / "docs/architecture.md").read_text()
PROGRAM = ROOT / "examples/gemm.yaml"
LEVELS = ["index", "schedule", "tile", "thread"]


def listings(dfc):
    """By the word after a code fence: a level, or `tile PASS`."""
    dfc("compile", PROGRAM, *(f"--emit={level}" for level in LEVELS))
    texts = {level: (dfc.folder / f"gemm.{level}").read_text() for level in LEVELS}
    _, *passes = re.split(r"(?m)^; after (\w+)\n", texts.pop("tile"))
    after = {f"tile {name}": text for name, text in zip(passes[::2], passes[1::2], strict=True)}
    return {"yaml": PROGRAM.read_text(), **texts, **after}


def plain_lines(text):
    """Without indentation, comments and the numbers of values."""
    return [re.sub(r"%\d+", "%", line.split(";")[0].strip()) for line in text.splitlines()]


def test_the_lines_shown_occur_in_order_in_the_listings(dfc):
    real = listings(dfc)
    blocks = re.findall(r"(?ms)^```([\w ]*)\n(.*?)^```$", PAGE)
    shown = [(level, text) for level, text in blocks if level not in ("", "sh")]
    assert {level.split()[0] for level, _ in shown} == {"yaml", *LEVELS}
    for level, text in shown:
        remaining = iter(plain_lines(real[level]))
        for line in plain_lines(text):
            pattern = ".*".join(re.escape(part.strip()) for part in line.split("..."))
            assert line == "..." or any(re.fullmatch(pattern, each) for each in remaining), (
                f"{level}: {line}"
            )


def test_the_table_has_every_pass_in_order(dfc):
    table = PAGE.split("### Passes")[1].split("###")[0]
    passes = [name.removeprefix("tile ") for name in listings(dfc) if name.startswith("tile ")]
    assert re.findall(r"(?m)^\| `(\w+)` \|", table) == passes
