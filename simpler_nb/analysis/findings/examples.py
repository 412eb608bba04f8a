"""The small example that each rule has: a program with the mistake, and the lines that correct it."""

import re
from textwrap import dedent
from typing import Literal

from msgspec import Struct

Language = Literal["python", "cpp", "shell", "host"]  # "host" is a part of the Python that drives several chips
_IMPORTS = {
    "np": "import numpy as np",
    "snb": "import simpler_nb as snb",
    "Input|Output|InOut|New": "from simpler_nb import InOut, Input, New, Output",
    "tl": "from simpler_nb import tile as tl",
    "offload": "from simpler_nb.lowering import offload",
}
_KERNELS = {
    "fill": '@snb.kernel("aiv")\ndef fill(out, value):\n    out[...] = value',
    "copy": '@snb.kernel("aiv")\ndef copy(source, out):\n    out[...] = source',
}
_VARIABLES = {
    "g": "g = snb.Graph()",
    "x": 'x = g.tensor(np.zeros(4, "float32"), name="x")',
    "y": 'y = g.tensor(np.zeros(4, "float32"), name="y")',
}
_ONE_TASK = """\
  // In the orchestration
  args.add_inout(y);
  rt_submit_aiv_task(KERNEL, args);
  // In the kernel, where `values` points at argument 0
"""


class RuleExample(Struct, frozen=True):
    """A small program with a mistake.

    In `text`, a line that starts with "-" has the mistake, and a line that starts with "+" takes its place. A Python
    example may use the kernels and variables above without defining them.
    """

    text: str
    language: Language = "python"

    @classmethod
    def in_kernel(cls, text: str) -> "RuleExample":
        """Make the example of a scene with one task, from the lines of its C++ kernel."""
        return cls(_ONE_TASK + dedent(text).strip("\n"), "cpp")

    @property
    def wrong(self) -> str:
        return self._program(without="+")

    @property
    def corrected(self) -> str:
        return self._program(without="-")

    @property
    def change(self) -> str:
        """The lines that differ, as in a diff."""
        return "\n".join(line for line in self._lines if line.startswith(("-", "+")))

    @property
    def _lines(self) -> list[str]:
        return dedent(self.text).strip("\n").splitlines()

    def _program(self, without: str) -> str:
        code = "\n".join(line[2:] for line in self._lines if not line.startswith(without))
        if self.language != "python":
            return code
        if "check(" not in code:
            code += "\nprint(g.check())"
        for definitions, separator in ((_VARIABLES, "\n"), (_KERNELS, "\n\n")):
            for name, definition in reversed(definitions.items()):
                if _uses(code, name) and not re.search(rf"^{name} = |\({name}, .*\):", code, re.MULTILINE):
                    code = definition + separator + code
        return "\n".join([*(line for name, line in _IMPORTS.items() if _uses(code, name)), "", code])


def _uses(code: str, name: str) -> bool:
    return re.search(rf"(?<![.\w])({name})\b(?!=)", code) is not None
