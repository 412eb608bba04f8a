"""The order that signals give, against a search of every schedule."""

from itertools import count, product

from hypothesis import given, settings
from hypothesis import strategies as st

from simpler_nb.analysis.signals.order import Order
from simpler_nb.analysis.signals.script import Script
from simpler_nb.model.signals import CallLog, Signal

MOVES = st.tuples(st.sampled_from(["add", "add", "wait"]), st.integers(0, 1), st.integers(1, 2))
CALLS = st.lists(st.lists(MOVES, max_size=3), min_size=2, max_size=4)


def states(calls, follows):
    """Every state that some schedule reaches: how many moves each call has made. Returning is one more move."""
    found, todo = set(), [(0,) * len(calls)]
    while todo:
        if (state := todo.pop()) in found:
            continue
        found.add(state)
        values = [0, 0]
        for kind, cell, value in (move for own, made in zip(calls, state, strict=True) for move in own[:made]):
            values[cell] += value if kind == "add" else 0
        for call, (own, made) in enumerate(zip(calls, state, strict=True)):
            is_blocked = made < len(own) and own[made][0] == "wait" and values[own[made][1]] < own[made][2]
            if made <= len(own) and not is_blocked and has_started(calls, follows, state, call):
                todo.append((*state[:call], made + 1, *state[call + 1 :]))
    return found


def has_started(calls, follows, state, call):
    return all(state[earlier] > len(calls[earlier]) for earlier in follows[call])


def logs_of(calls, reached):
    """The logs of one schedule that reaches the end."""
    signals, values, state, ticks = [[] for _ in calls], [0, 0], (0,) * len(calls), count()
    steps = [(call, tuple(at == call for at in range(len(calls)))) for call in range(len(calls))]
    while options := [
        (call, new) for call, step in steps if (new := tuple(map(sum, zip(state, step, strict=True)))) in reached
    ]:
        made, (call, state) = state, options[0]
        for kind, cell, value in calls[call][made[call] : state[call]]:
            signals[call].append(Signal(kind, ((0, 4 * cell),), value, ">=", seen=(values[cell],), tick=next(ticks)))
            values[cell] += value if kind == "add" else 0
    return [CallLog((call, 0, 0), tuple(own)) for call, own in enumerate(signals)]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(CALLS, st.sets(st.tuples(st.integers(0, 3), st.integers(0, 3)), max_size=2))
def test_a_move_precedes_a_place_exactly_if_it_does_in_every_schedule(calls, edges):
    follows = [[first for first, second in edges if first < second == call] for call in range(len(calls))]
    while tuple(len(own) + 1 for own in calls) not in (reached := states(calls, follows)):
        calls, follows = [*calls, [("add", 0, 1), ("add", 1, 1)]], [*follows, []]  # until the program can end
    order = Order(Script(logs_of(calls, reached)), follows, range(len(calls)))
    spots = [(call, at) for call, own in enumerate(calls) for at in range(len(own) + 1)]
    for (call, move), (other, spot) in product(spots, spots):
        if call != other:
            there = (state for state in reached if state[other] == spot and has_started(calls, follows, state, other))
            assert order.precedes((call, move), (other, spot)) == all(state[call] > move for state in there)
