"""The rule about loads and stores of a tile kernel that leave their tensor."""

from simpler_nb.analysis.findings.diagnostic import Diagnostic
from simpler_nb.analysis.findings.examples import RuleExample
from simpler_nb.model.message import Fix, Location, Message
from simpler_nb.model.program import Program
from simpler_nb.support.text import listing


class Overhang(Diagnostic, frozen=True, kw_only=True):
    """A load or a store of a tile kernel hangs over the edge of its tensor.

    The tile language pads such a load and clips such a store, but a real kernel would reach the memory outside. If the
    overhang is meant, say so with `pad=` or `mask=`. A tile that lies wholly outside is an `outside_view` error.
    """

    name, usual_severity = "overhang", "note"
    example = RuleExample("""
          @tl.kernel
          def move(source, out):
        -     tl.store(out, (0, 0), tl.load(source, (0, 0), (2, 8)))
        +     tl.store(out, (0, 0), tl.load(source, (0, 0), (2, 8), pad=0))

          source, out = np.ones((1, 8), "float32"), np.ones((2, 8), "float32")
          print(move.trace(source, out).sync().check())
    """)

    loads: bool
    tensor: str
    shape: tuple[int, int]
    window: tuple[tuple[int, int], ...]  # the first start and stop, for each axis
    iterations: list[str]  # such as "i = 16"

    @property
    def kind(self) -> str:
        return "outside_view" if self.severity == "error" else self.name

    def describe(self, program: Program) -> Message:
        source = program.tasks[self.tasks[0]].source
        op, verb, option = ("load", "reads", "pad=") if self.loads else ("store", "writes", "mask=")
        window = ", ".join(f"{start}:{stop}" for start, stop in self.window)
        how, fix = "hangs over the edge of", f"If that is intended, say so with `{option}`."
        if self.severity == "error":
            how, fix = "lies wholly outside", "Correct its origin, or the range of its loop."
        why = (
            f"In the interpreter, the elements outside are {'padded' if self.loads else 'dropped'}; "
            "a real kernel would access that memory."
        )
        if self.iterations[0]:
            why += f" It happens for {listing([f'({each})' for each in self.iterations])}."
        location = Location(f"`{op}`", source, f"{verb} {self.tensor}[{window}]")
        return Message(f"A `{op}` {how} `{self.tensor}`, whose shape is {self.shape}", why, (location,), (Fix(fix),))
