"""What the tests of `dfc compile` share: a small program, and ways to look at the outputs."""

import json
import re
import shlex
import subprocess

from harness import ROOT, Dfc

SCALE = """\
dfc: 1
name: scale
consts:
  D: 64
  FACTOR: 2.0
inputs:
  x: f32[N, D]
outputs:
  y: f32[N, D]
tasks:
  i: N
axes:
  d: D
stages:
  - map: |
      y[i, d] = x[i, d] * FACTOR
workload:
  N: 5
"""


def renamed(name, program=SCALE):
    return re.sub(r"(?m)^name: \w+", f"name: {name}", program)


class Compiler(Dfc):
    def compile(self, *words, **options):
        return self("compile", "-v", *words, **options)

    def files(self, folder):
        return {path.name: path.read_bytes() for path in (self.folder / folder).iterdir()}

    def artifact(self, path):
        return json.loads((self.folder / path).read_text())

    def wrap_ptxas(self, script):
        """Puts a shell script in ptxas's place. It finds the real one in $real."""
        path = self.write(f"#!/bin/bash\nreal={shlex.quote(self.ptxas())}\n{script}\n", "ptxas")
        path.chmod(0o755)
        self.environment["DFC_PTXAS"] = str(path)

    def skip_bodies(self):
        """Where only the decisions matter: ptxas gets the kernels without their bodies."""
        self.wrap_ptxas(
            'for word; do [[ $word == *.ptx ]] && sed -i "/^{$/,/^}$/c{ret;}" "$word"; done\n'
            'exec "$real" "$@"'
        )

    def check_header(self, *headers):
        source = self.write("".join(f'#include "{header}"\n' * 2 for header in headers), "user.c")
        for compiler in (["cc", "-std=c99"], ["c++", "-x", "c++", "-std=c++11"]):
            flags = ["-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only"]
            subprocess.run([*compiler, *flags, f"-I{ROOT / 'runtime'}", source], check=True)
