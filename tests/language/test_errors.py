"""Each bad program in testdata/errors gives exactly the messages in the file beside it.

With DFC_UPDATE_EXPECTED=1 those files are rewritten instead; read their diff afterwards.
"""

import os
import re
import shutil

import pytest
from harness import ROOT

ERRORS = ROOT / "testdata" / "errors"


@pytest.mark.parametrize("program", sorted(ERRORS.glob("*.yaml")), ids=lambda path: path.stem)
def test_a_bad_program_gets_its_messages_and_writes_nothing(dfc, program):
    shutil.copy(program, dfc.folder)
    result = dfc("compile", program.name, "--no-cache", status=1)
    expected = program.with_suffix(".expected")
    if os.environ.get("DFC_UPDATE_EXPECTED"):
        expected.write_text(result.stderr, encoding="utf-8")
    assert result.stderr == expected.read_text(encoding="utf-8")
    located = re.findall(r"^\S+:\d+:\d+: error: ", result.stderr, re.MULTILINE)
    assert len(located) == result.stderr.count("\n  hint: ") > 0
    assert [path.name for path in dfc.folder.iterdir()] == [program.name]
