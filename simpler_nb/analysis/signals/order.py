"""Works out what comes before what in every schedule, given the edges between tasks and the signals between calls.

To learn what needs a move, hold its call just before that move, and let everything else run as far as it can. What has
not happened by then needs the move. Letting the held call go on one move at a time answers this for all its moves in
one pass. Calls that edges put in a row share a pass, and are called a *chain*.

While counters only rise, the longest such run is the same in any order, so the answer is exact. In any case it is a
legal run, so whatever it shows to be unordered is so.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import accumulate

from msgspec import Struct

from simpler_nb.analysis.signals.script import Move, Script
from simpler_nb.model.signals import SENDS

EFFORT = 6_000_000  # moves that are played, in all passes together
_UNREACHED = 1 << 30
Spot = tuple[int, int]  # a call, and the number of one of its moves. The move after its last is its return


class TooLarge(Exception):
    """The answer would take more passes than can be afforded."""


class Stall(Struct, frozen=True):
    """A wait that never ends if the calls of one chain are slow. `values` are those of its counters by then."""

    slow: tuple[int, ...]
    wait: Spot
    values: tuple[int, ...]


class Order:
    """The order of a script's moves.

    `follows` lists what each *node* waits for, where a node is a task or another operation. `node_of` has the node of
    each of the script's calls. Every other node gets a call that only returns, which `calls_of` names.
    """

    def __init__(self, script: Script, follows: Sequence[Sequence[int]], node_of: Sequence[int]) -> None:
        self.script, self._follows = script, follows
        self.stalls: list[Stall] = []
        self.moves: list[list[Move]] = list(script.moves)
        self._node_of = list(node_of)
        self.calls_of: list[list[int]] = [[] for _ in follows]
        for call, node in enumerate(node_of):
            self.calls_of[node].append(call)
        self._followers: list[list[int]] = [[] for _ in follows]
        for node, earlier in enumerate(follows):
            for each in earlier:
                self._followers[each].append(node)
            if not self.calls_of[node]:
                self.calls_of[node].append(len(self.moves))
                self.moves.append([])
                self._node_of.append(node)
        self._first = [0, *accumulate(len(own) + 1 for own in self.moves)]  # numbers all the spots
        self._chains: list[list[int]] = []
        self._chain_of, self._place = [0] * len(self.moves), [0] * len(self.moves)
        self._make_chains()
        self._levels: dict[int, list[int]] = {}

    def precedes(self, move: Spot, spot: Spot) -> bool:
        """Whether `move` is always made before the other call gets to `spot`. Raises TooLarge."""
        if self._chain_of[move[0]] == self._chain_of[spot[0]]:
            return self._number(move) < self._number(spot)
        return self._level(self._chain_of[move[0]], spot) > self._number(move)

    def last_needed(self, call: int, spot: Spot) -> int:
        """Return the number of the last move of a call that `spot` needs. It may lie outside the call's moves."""
        return self._level(self._chain_of[call], spot) - 1 - self._place[call]

    def chain_with(self, call: int) -> list[int]:
        """Return the script's calls that are in one chain with this one."""
        return [each for each in self._chains[self._chain_of[call]] if each < len(self.script.logs)]

    def needs(self) -> Iterator[tuple[Spot, Spot]]:
        """Yield each notification with each wait of another call that cannot end without it. Raises TooLarge."""
        spots = [
            (call, at) for call, own in enumerate(self.script.moves) for at, move in enumerate(own) if move.by != "fifo"
        ]
        waits: dict[int, list[Spot]] = {}
        for call, at in spots:
            if self.moves[call][at].signal.kind not in SENDS:
                for counter in self.moves[call][at].counters:
                    waits.setdefault(counter, []).append((call, at))
        sends: dict[tuple[int, int], dict[int, Spot]] = {}  # by chain and counter, and then by number
        for call, at in spots:
            if (move := self.moves[call][at]).signal.kind in SENDS:
                sends.setdefault((self._chain_of[call], move.counters[0]), {})[self._number((call, at))] = call, at
        for (chain, counter), own in sends.items():
            for call, at in waits.get(counter, ()):
                if (send := own.get(self._level(chain, (call, at + 1)) - 1)) and send[0] != call:
                    yield send, (call, at)

    def try_all_chains(self) -> None:
        """Make the pass of each chain that has a move, so that `stalls` is complete. Raises TooLarge."""
        for call, own in enumerate(self.script.moves):
            if own:
                self._level(self._chain_of[call], (call, 0))

    def _number(self, spot: Spot) -> int:
        """Count the moves of its chain that lie before a spot."""
        return self._place[spot[0]] + spot[1]

    def _make_chains(self) -> None:
        """Put each call at the end of a chain that ends in one of its node's predecessors, or else in a new chain."""
        ends: list[list[int]] = []  # the chains that end at each node, and are not continued yet
        for earlier, calls in zip(self._follows, self.calls_of, strict=True):
            free = (ends[each].pop() for each in earlier for _ in range(len(ends[each])))
            ends.append([])
            for call in calls:
                if (chain := next(free, len(self._chains))) == len(self._chains):
                    self._chains.append([])
                else:
                    last = self._chains[chain][-1]
                    self._place[call] = self._place[last] + len(self.moves[last]) + 1
                self._chains[chain].append(call)
                self._chain_of[call] = chain
                ends[-1].append(chain)

    def _level(self, chain: int, spot: Spot) -> int:
        """Return how many moves of a chain have to be made before a call gets to this spot."""
        if chain not in self._levels:
            if (len(self._levels) + 1) * self._first[-1] > EFFORT:
                raise TooLarge
            self._levels[chain] = self._play(chain)
        return self._levels[chain][self._first[spot[0]] + spot[1]]

    def _play(self, chain: int) -> list[int]:
        """Make one pass, and return for each spot how many moves the chain had made when the spot was reached."""
        moves, first, node_of, chain_of = self.moves, self._first, self._node_of, self._chain_of
        levels, values, at = [_UNREACHED] * first[-1], list(self.script.initial), [0] * len(moves)
        missing, left = [len(earlier) for earlier in self._follows], [len(calls) for calls in self.calls_of]
        runnable = deque(call for node, calls in enumerate(self.calls_of) if not missing[node] for call in calls)
        waiting: dict[int, list[int]] = {}
        made, held = 0, -1
        while runnable or held >= 0:
            is_let_go = not runnable
            call, held = (held, -1) if is_let_go else (runnable.popleft(), held)
            own, is_held = moves[call], chain_of[call] == chain
            while True:
                spot = first[call] + at[call]
                levels[spot] = min(levels[spot], made)
                if is_held and not is_let_go:
                    held = call
                    break
                is_let_go = False
                if at[call] == len(own):
                    made += is_held
                    left[node := node_of[call]] -= 1
                    if not left[node]:
                        for follower in self._followers[node]:
                            missing[follower] -= 1
                            if not missing[follower]:
                                runnable += self.calls_of[follower]
                    break
                signal, counters = own[at[call]].signal, own[at[call]].counters
                if signal.kind in SENDS:
                    values[counters[0]] = signal.applied_to(values[counters[0]])
                    runnable += waiting.pop(counters[0], ())
                elif (unmet := next((each for each in counters if not signal.accepts(values[each])), None)) is not None:
                    waiting.setdefault(unmet, []).append(call)
                    break
                at[call] += 1
                made += is_held
        for call in (call for calls in waiting.values() for call in calls):
            seen = tuple(values[counter] for counter in moves[call][at[call]].counters)
            self.stalls.append(Stall(tuple(self.chain_with(self._chains[chain][0])), (call, at[call]), seen))
        return levels
