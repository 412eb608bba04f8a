"""The rule about tile memory that no instruction has written."""

from simpler_nb.analysis.findings.examples import RuleExample
from simpler_nb.analysis.findings.pypto import without_code
from simpler_nb.analysis.rules.kernel.finding import PipeFinding, location_of_step, place_of
from simpler_nb.analysis.sync.problems import HarmfulLeak
from simpler_nb.model.message import Fix, Message
from simpler_nb.model.program import Program
from simpler_nb.support.text import listing


class Garbage(PipeFinding, frozen=True, kw_only=True):
    """A kernel reads tile memory that no instruction has written, and that changes an output.

    On the device, tile memory holds what earlier kernels left there, and a load fills only the valid part of its tile
    (`common/arch/memory/tload_common.hpp` in pto-isa; PyPTO's issues 1370 and 1401). The simulator has zeros in both
    places, so the test passes there. Fill an accumulator before its first use, and use TFILLPAD before you read outside
    a valid shape.

    We follow the garbage through the instructions. If it may leave the kernel, we run the program again with leftovers
    in tile memory. It is reported only if an output then changes, so padding that is masked later is no finding.
    """

    name = "garbage"
    example = RuleExample.in_kernel("""
          GlobalTensor<float, Shape<1, 1, 1, 4, 16>, Stride<1, 1, 1, 16, 1>> out(values);
          Tile<TileType::Vec, float, 4, 16> total;
          TASSIGN(total, 0);
        + TEXPANDS(total, 0.0f);
        + pipe_barrier(PIPE_V);
          TADDS(total, total, 1.0f);
          pipe_barrier(PIPE_ALL);
          TSTORE(out, total);
          pipe_barrier(PIPE_ALL);
    """)

    def describe_call(self) -> Message:
        assert isinstance(self.cause, HarmfulLeak)
        steps, leak, effect = self.call_trace.steps, self.cause.leak, self.cause.effect
        read, name = leak.first_read, f"`{leak.first_read.tile.name}`"
        part = name if read.region == "all elements" else f"{name} ({read.region})"
        locations = [location_of_step(steps[read.position], f"reads {part}")]
        if read.left_by is None:
            headline = f"{place_of(steps[read.position])} reads {part} before anything has written it"
            fix = Fix(f"Fill {name} before this line, or load it.")
        else:
            headline = f"{place_of(steps[read.position])} reads {part}, outside the valid shape that was written"
            locations.insert(0, location_of_step(steps[read.left_by], "writes only its valid part"))
            fix = Fix("Give both instructions the same valid shape, or fill the padding first, as TFILLPAD does.")
        if leak.position != read.position:
            verb = "reads" if steps[leak.position].name == "scalar load" else "sends out"
            locations.append(location_of_step(steps[leak.position], f"{verb} what was computed from it"))
        outcome = (
            "a kernel failed" if effect.stops_the_run else f"{listing([f'`{n}`' for n in effect.outputs])} changed"
        )
        why = (
            "On the device those bytes hold leftovers, and on the simulator zeros. When the program was run with "
            f"leftovers there, {outcome}."
        )
        return Message(headline, why, tuple(locations), (fix,))

    def in_pypto(self, program: Program, message: Message) -> Message:
        """The program, and not the compiler, usually decides which elements are valid."""
        if not self.call_trace.is_generated:
            return message
        advice = "Fill the tile with `pl.full` before its first use, or its padding with `pl.fillpad`."
        return without_code(Message(message.headline, message.why, message.locations, (Fix(advice),)))
