"""What a run finds, as it is saved in JSON."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

Role = Literal["dfc", "baseline", "traced", "candidate", "peer"]


@dataclass
class Row:
    """One contender on one job."""

    job: str
    role: Role
    name: str  # the schedule, the candidate or the peer
    microseconds: float
    spread: float
    error: float | None  # None where it is not checked, or not finite
    right: bool
    bytes: int
    operations: int
    bound: str = ""  # "limit" or "floor"
    bound_microseconds: float = 0
    floor_variant: str = ""

    def __post_init__(self) -> None:
        if self.error is not None and not math.isfinite(self.error):
            self.error = None


@dataclass
class Result:
    """Of one case. A contender's label is its role and its name."""

    case: str
    groups: Sequence[str]
    device: str = ""
    builds: dict[str, dict[str, object]] = field(default_factory=dict)  # by label
    rows: list[Row] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)  # by label, or else by step

    @property
    def own_failures(self) -> set[str]:
        return {label for label in self.failures if not label.startswith("peer ")}

    @property
    def cut_short(self) -> bool:
        """A step failed that is no single contender's."""
        return bool(self.own_failures - self.builds.keys())

    @property
    def right(self) -> bool:
        return not self.own_failures and all(row.right for row in self.rows if row.role != "peer")

    def times(self, role: Role, name: str) -> dict[str, float]:
        """Of the jobs that this contender got right."""
        rows = (row for row in self.rows if (row.role, row.name) == (role, name))
        return {row.job: row.microseconds for row in rows if row.right}

    def names(self, role: Role) -> list[str]:
        return list(dict.fromkeys(row.name for row in self.rows if row.role == role))


def save(results: Sequence[Result], path: Path) -> None:
    path.write_text(json.dumps([asdict(result) for result in results], indent=1) + "\n")


def load(path: Path) -> list[Result]:
    saved = json.loads(path.read_text())
    return [Result(**one | {"rows": [Row(**row) for row in one["rows"]]}) for one in saved]
