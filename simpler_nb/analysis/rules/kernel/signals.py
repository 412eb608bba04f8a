"""Rules about the ways in which pipes and cores signal each other, apart from missing flags."""

from simpler_nb.analysis.findings.examples import RuleExample
from simpler_nb.analysis.rules.kernel.finding import BreachFinding, location_of_step, location_of_sync, place_of
from simpler_nb.model.message import Fix, Message
from simpler_nb.support.text import count
from simpler_nb.targets.chips import EVENT_IDS


class EventId(BreachFinding, frozen=True, kw_only=True):
    """A flag has an event id that does not exist, or that an instruction needs for itself.

    Each pair of pipes has the ids 0 to 7 (`EVENT_ID_MAX` in pto-isa's `common/event.hpp`). Some instructions do part of
    their work on the scalar pipe, and raise flags with id 0 for that (`npu/a2a3/TRowExpand.hpp`, for example). It is a
    warning if the kernel's own flag with that id is set at such an instruction.
    """

    name = "event_id"
    example = RuleExample.in_kernel("""
          Tile<TileType::Vec, float, 4, 16> tile;
          TASSIGN(tile, 0);
          TEXPANDS(tile, 1.0f);
        - event_t id = event_t(8);
        + event_t id = EVENT_ID7;
          set_flag(PIPE_V, PIPE_S, id);
          wait_flag(PIPE_V, PIPE_S, id);
          tile.SetValue(0, 2.0f);
    """)

    def describe_call(self) -> Message:
        flag, *others = self.steps
        assert flag.channel is not None
        source, destination, event = flag.channel
        if not others:
            why = "The simulator ignores flags, so it takes any number."
            location = location_of_sync(flag, self.call_trace, f"uses id {event}")
            fix = Fix(f"Use an id from 0 to {EVENT_IDS - 1} in the set and in its wait. An id is free after its wait.")
            return Message(
                f"{place_of(flag)} has event id {event}, and there are only {EVENT_IDS} ids", why, (location,), (fix,)
            )
        locations = (
            location_of_sync(flag, self.call_trace, "sets the flag"),
            location_of_step(others[0], "sets it again, and waits for it"),
        )
        headline = f"{place_of(others[0])} needs flag 0 from {source} to {destination}, which the kernel has set"
        why = "The instruction may take the kernel's signal for its own, and go on too early."
        return Message(headline, why, locations, (Fix("Give the kernel's flag another id, or wait for it first."),))


class UnitFlag(BreachFinding, frozen=True, kw_only=True):
    """The unit flag of an accumulator is set and never cleared, or waited for and never set.

    With the unit flag, the hardware orders a product and the instruction that takes its result. A product with
    `AccPhase::Final` sets the flag. A store or a move with `STPhase::Final` waits for the flag, and clears it. A flag
    that stays set stalls the next product with a phase, even in a later kernel on that core (`unit_flag` in pto-isa's
    `docs/isa/cube/ops/mad/mad.md`, and PyPTO's issue 2428).
    """

    name = "unit_flag"
    example = RuleExample.in_kernel("""
          TileLeft<float, 16, 16> left;
          TileRight<float, 16, 16> right;
          TileAcc<float, 16, 16> product;
          TASSIGN(left, 0);
          TASSIGN(right, 0);
          TASSIGN(product, 0);
        - TMATMUL<AccPhase::Final>(product, left, right);
        + TMATMUL(product, left, right);
    """)

    def describe_call(self) -> Message:
        steps, name = self.steps, self.tile.name
        fix = Fix(
            "Use `AccPhase::Final` in the last product and `STPhase::Final` where its result is taken, or neither."
        )
        if self.breach.kind == "flag never set":
            headline = f"{place_of(steps[-1])} waits for the unit flag of `{name}`, which is not set"
            why = "Only a product with `AccPhase::Final` sets it, so the core would wait for ever."
            actions = ["is the last product", "waits for the unit flag"][-len(steps) :]
        else:
            headline = f"{place_of(steps[0])} sets the unit flag of `{name}`, and nothing clears it"
            why = "The next product with a phase waits until the flag is clear, even in a later kernel on this core."
            actions = ["sets the unit flag"]
            actions += ["waits for it to be clear" if step.pipe == "M" else "does not clear it" for step in steps[1:]]
        locations = tuple(map(location_of_step, steps, actions))
        return Message(headline, f"{why} The simulator ignores the unit flag.", locations, (fix,))


class UnpoppedPush(BreachFinding, frozen=True, kw_only=True):
    """A core pushes more tiles with TPUSH than the other core takes with TPOP.

    Each push signals the other core, and each pop takes one signal. A signal that is left over releases a TPOP of a
    later task too early, and the pushing core may wait for ever for its slots (`~TPipe` in pto-isa's
    `npu/a2a3/TPush.hpp`, and PyPTO's issue 1761). Make both loops run equally often.
    """

    name = "unpopped_push"
    example = RuleExample.in_kernel("""
          TPipe<0, Direction::DIR_V2C, 256, 2> link(nullptr, 0, 0);
          Tile<TileType::Vec, float, 4, 16> tile;
          TASSIGN(tile, 0);
        - TPUSH<decltype(link), decltype(tile), TileSplitAxis::TILE_NO_SPLIT>(link, tile);  // and no core pops it
    """)

    def describe_call(self) -> Message:
        (step,) = self.steps
        pushed, popped = step.numbers
        taken = f"only {popped:,}" if popped else "none"
        headline = f"the kernel pushes {count(pushed, 'tile')}, and the other core pops {taken}"
        why = "On the device, a push that is left over stalls this core, or releases a TPOP of a later task too early."
        location = location_of_step(step, "pushes the first tile that is never popped")
        return Message(headline, why, (location,), (Fix("Give every TPUSH its TPOP on the other core."),))
