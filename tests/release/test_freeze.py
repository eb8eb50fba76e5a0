"""`make freeze`, on a copy of the tree."""

import shutil
import subprocess
import sys

from harness import DFC, ROOT


def test_a_version_is_frozen_once(dfc):
    for name in ("policy-records", "testdata/frozen/0.1.0"):
        shutil.copytree(ROOT / name, dfc.folder / name)
    script = dfc.write((ROOT / "scripts/freeze.py").read_text(), "scripts/freeze.py")
    command = [sys.executable, script, DFC]
    subprocess.run(command, check=True, capture_output=True)
    sample = dfc.folder / "testdata/frozen" / dfc("--version").stdout.split()[1] / "plan.json"
    assert "the same" in dfc("replay", sample).stdout

    sample.write_text("as released")
    again = subprocess.run(command, capture_output=True, text=True)
    assert again.returncode == 1 and "exists" in again.stderr
    assert sample.read_text() == "as released"
