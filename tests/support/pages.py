"""Follows a page of docs/ as a reader would, block by block.

A block whose first line is a comment with a file's name is saved as that file. A `diff` block edits
the YAML file that was saved last. In a `console` block, what follows `$ ` is run and must print the
lines below it, in which `...` stands for any text and, alone on a line, for any lines. A command
may end with `# exits with N` or `# needs a GPU`. Other blocks are only read.
"""

import os
import re
import subprocess

from harness import ROOT, edited

DOCS = ROOT / "docs"
NEEDS_GPU = "# needs a GPU"


def blocks(page):
    """The language and the text of each."""
    return re.findall(r"(?ms)^```(\w*)\n(.*?)^```$", (DOCS / page).read_text())


def commands(session):
    """Each one, and what it prints."""
    return re.findall(r"(?m)^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", session)


def matches(shown, printed):
    pattern = "".join(
        r"(?:.*\n)*?" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + "\n"
        for line in shown.splitlines()
    )
    return re.fullmatch(pattern, printed) is not None


def run(command, shown, folder, variables):
    result = subprocess.run(
        ["bash", "-c", command],
        cwd=folder,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=120,
    )
    status = re.search(r"# exits with (\d+)$", command)
    assert result.returncode == (int(status[1]) if status else 0), f"$ {command}\n{result.stdout}"
    assert matches(shown, result.stdout), f"$ {command}\n{result.stdout}"


def follow(page, folder, variables, until=None):
    """Leaves out the commands that need a GPU, but for `until`, after which it stops.

    Returns the commands that it ran."""
    ran, program = [], None
    for language, text in blocks(page):
        if named := re.match(r"(?:#|//|/\*) (\w+\.\w+)(?: \*/)?\n", text):
            (folder / named[1]).write_text(text)
            program = folder / named[1] if language == "yaml" else program
        elif language == "diff":
            old, new = ("".join(re.findall(rf"(?m)^[{sign}](.*\n)", text)) for sign in "-+")
            program.write_text(edited(program.read_text(), (old, new)))
        elif language == "console":
            for command, shown in commands(text):
                if command == until or NEEDS_GPU not in command:
                    run(command, shown, folder, variables)
                    ran.append(command)
                if command == until:
                    return ran
    return ran
