"""Runs `dfc check` on one case, and says how it went."""

import re
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .generate import Case

PASSES = ("ok", "ok without a refused pin", "inconclusive")

# The first pattern that the output matches names the failure.
FAILURES = {
    "emulator fault": r"the emulator stopped",
    "internal error": r"internal error",
    "wrong result": r"results differ",
    "invalid program": r"checking \d+ of \d+ tasks\n(?!.*: failed)",
    "compile error": r"",
}


@dataclass(frozen=True)
class Outcome:
    kind: str
    output: str = ""
    cause: str = ""  # the first error, without the names and numbers of this case

    @property
    def passed(self) -> bool:
        return self.kind in PASSES

    def __str__(self) -> str:
        return f"{self.kind}: {self.cause}" if self.cause else self.kind


def classify(result: subprocess.CompletedProcess[str]) -> Outcome:
    output = result.stdout + result.stderr
    if result.returncode == 0 and "internal error" not in output:
        return Outcome("ok", output)
    if result.returncode < 0:
        return Outcome("crash", output, signal.Signals(-result.returncode).name)
    if "could be judged" in output:
        return Outcome(PASSES[2], output)
    kind = next(kind for kind, pattern in FAILURES.items() if re.search(pattern, output, re.DOTALL))
    error = re.search(r"error: (.*)", output)
    cause = re.sub(r"\B'[^']*'|\[.*\]|-?\w*\d\w*", "_", error[1]) if error else ""
    return Outcome(kind, output, cause[:100])


def without_refused(lines: list[str], output: str) -> list[str]:
    """Drops the pin that the error points at, or else the whole schedule, which comes last."""
    start = lines.index("schedule:")
    blamed = re.search(r":(\d+):\d+: error", output)
    line = int(blamed[1]) - 1 if blamed else 0
    if line > start and len(lines) > start + 2:
        return lines[:line] + lines[line + 1 :]
    return lines[:start]


@dataclass(frozen=True)
class Checker:
    dfc: Path
    device: str
    seconds: float
    nests: Sequence[str] = ("auto",)

    def __call__(self, case: Case) -> Outcome:
        """Under each value of the pin `nests`, up to the first failure."""
        options = case.emulator_options if self.device == "emu" else []
        for nests in self.nests:
            outcome = self._try_pins(case, [*options, f"--schedule=nests={nests}"])
            if not outcome.passed:
                return replace(outcome, output=f"with nests={nests}:\n{outcome.output}")
        return outcome

    def _try_pins(self, case: Case, options: list[str]) -> Outcome:
        """A schedule may be refused. A program may not."""
        lines = case.text.splitlines()
        outcome = self._run(lines, options)
        while outcome.kind == "compile error" and "schedule:" in lines:
            lines = without_refused(lines, outcome.output)
            outcome = self._run(lines, options)
            if outcome.kind == PASSES[0]:
                return Outcome(PASSES[1], outcome.output)
        return outcome

    def _run(self, lines: list[str], options: list[str]) -> Outcome:
        command = [str(self.dfc), "check", "sample.yaml", f"--device={self.device}", "--no-cache"]
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "sample.yaml").write_text("\n".join(lines) + "\n")
            try:
                result = subprocess.run(
                    command + options,
                    cwd=folder,
                    capture_output=True,
                    text=True,
                    timeout=self.seconds,
                )
            except subprocess.TimeoutExpired:
                return Outcome("timeout")
        return classify(result)
