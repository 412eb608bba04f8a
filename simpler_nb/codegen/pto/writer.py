"""What vector and cube kernels share: arguments, loops, flags, the addresses of tiles, and windows on tensors."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec import Struct

from simpler_nb.codegen.code import Code, Identifiers
from simpler_nb.codegen.pto import prelude
from simpler_nb.codegen.pto.conditions import condition
from simpler_nb.codegen.pto.padding import overhangs
from simpler_nb.frontends.tile.language.ir import (
    SYNCS,
    Affine,
    Counter,
    Literal,
    Loop,
    Routine,
    RuntimeValue,
    Scalar,
    TileError,
    TileOp,
)
from simpler_nb.model.program import SourceLine
from simpler_nb.support.text import byte_size
from simpler_nb.targets.chips import CHIPS

_ALIGNMENT = {"UB": 32, "L1": 512, "L0A": 512, "L0B": 512, "L0C": 1024}


class Extent(Struct, frozen=True):
    """The part of a tile that lies inside a tensor. A length is a number, or C++ if it differs between iterations."""

    rows: int | str
    columns: int | str

    @property
    def in_type(self) -> str:
        """The two lengths, as arguments of a template."""
        return ", ".join("DYNAMIC" if isinstance(length, str) else str(length) for length in (self.rows, self.columns))

    @property
    def at_run_time(self) -> str:
        """The lengths that are not in the type, as arguments of a constructor."""
        return ", ".join(length for length in (self.rows, self.columns) if isinstance(length, str))


class Writer(ABC):
    """Writes the body of a real kernel. A subclass writes the instructions."""

    def __init__(self, routine: Routine, chip: str) -> None:
        self.code, self.routine, self.chip = Code(), routine, chip
        self.identifiers = Identifiers(prelude.NAMES)
        self.names = {thing: self.identifiers.claim(name, numbered=True) for thing, name in routine.names.items()}
        self._in_use: dict[str, int] = {}  # the bytes of each memory
        self._declared: list[dict[object, str]] = [{}]  # for each open block, the variables that it has declared
        self._quoted: SourceLine | None = None
        self.is_after_barrier = False  # whether the vector pipe has had a barrier since its last instruction

    def write(self) -> Code:
        """Write the function's body, and return it."""
        for parameter in self.routine.signature:
            name, kind = self.names[parameter], prelude.element_type(parameter.dtype)
            if isinstance(parameter, Scalar):
                kind = "float" if parameter.dtype.kind == "f" else kind
                self.code.add(f"{kind} {name} = from_u64<{kind}>(args[{parameter.position}]);")
            else:
                declaration = f"__gm__ {kind} *{name} = first_element<{kind}>(args[{parameter.position}]);"
                self.code.comment(f"{parameter.shape[0]} x {parameter.shape[1]}", after=declaration)
        body = list(self.routine.body)
        last = max(at for at, node in enumerate(body) if isinstance(node, Loop) or node.kind not in (*SYNCS, "end"))
        self._body(body[: last + 1])
        if final_flags := [node for node in body[last + 1 :] if isinstance(node, TileOp) and node.kind in SYNCS]:
            self.code.add("")
            self.code.comment("The kernel must not end before its stores have.")
            for flag in final_flags:
                self._sync(flag)
        return self.code

    @abstractmethod
    def instruction(self, op: TileOp) -> None:
        """Write the instructions of one op."""

    def allocate(self, memory: str, nbytes: int, loop: Counter | None, source: SourceLine) -> str:
        """Reserve room for a tile, once for each slot of its loop. Return the C++ for its address."""
        size, slots = nbytes + -nbytes % _ALIGNMENT[memory], loop.slots if loop else 1
        start = self._in_use.get(memory, 0)
        self._in_use[memory] = start + size * slots
        room = CHIPS[self.chip].kibibytes[memory] << 10
        if memory == "UB":
            room = CHIPS[self.chip].reserved_from or room
        if self._in_use[memory] > room:
            raise TileError(
                f"With the room that its instructions need to work in, this kernel takes more than the "
                f"{byte_size(room)} of {memory} that it may use on {self.chip}. Use smaller tiles or fewer slots.",
                source,
            )
        return f"{start:#x} + {size:#x} * {self.declared(loop)}" if loop and slots > 1 else f"{start:#x}"

    def declared(self, key: object) -> str | None:
        """Return the name of the variable that was declared for this key, if it is in scope."""
        return next((block[key] for block in reversed(self._declared) if key in block), None)

    def declare(self, key: object, kind: str, name: str, address: str, arguments: str = "") -> str:
        """Declare a tile at an address, and return its name."""
        self.code.add(f"{kind} {name}{f'({arguments})' if arguments else ''};", f"TASSIGN({name}, {address});")
        self._declared[-1][key] = name
        return name

    def extent_of(self, op: TileOp) -> Extent:
        """Return the part of a load or a store that lies inside its tensor."""
        assert op.tensor is not None
        lengths: list[int | str] = []
        for axis, (first, length, limit) in enumerate(zip(op.origin, op.window_shape, op.tensor.shape, strict=True)):
            if not overhangs(op, axis):
                lengths.append(length)
            elif first.bounds[0] == first.bounds[1]:
                lengths.append(limit - first.bounds[0])
            else:
                start = self.affine(first)
                lengths.append(f"at_most({length}, {limit} - {f'({start})' if ' ' in start else start})")
        return Extent(*lengths)

    def window(self, op: TileOp, extent: Extent) -> str:
        """Declare the part of a tensor that a load or a store touches, and return its name."""
        assert op.tensor is not None
        tensor, is_column = op.tensor, op.window_shape[1] == 1
        offsets = [
            text if stride == 1 else f"{f'({text})' if ' ' in text else text} * {stride}"
            for first, stride in zip(op.origin, tensor.strides, strict=True)
            if (text := self.affine(first)) != "0"
        ]
        name = self.identifiers.claim(f"{self.names[tensor]}_window", numbered=True)
        pitch = "1, Layout::DN" if is_column else max(tensor.strides[0], tensor.shape[1] if tensor.shape[0] == 1 else 1)
        shape = f", {{{extent.at_run_time}}}" if extent.at_run_time else ""
        kind = f"Window<{prelude.element_type(tensor.dtype)}, {extent.in_type}, {pitch}>"
        self.code.add(f"{kind} {name}({' + '.join([self.names[tensor], *offsets])}{shape});")
        return name

    def affine(self, expression: Affine) -> str:
        """Return the C++ for an expression in the loops' variables."""
        return expression.format(self.names.__getitem__)

    def number(self, operand: Literal | RuntimeValue) -> str:
        """Return the C++ for an operand that is not a tile."""
        if isinstance(operand, Literal):
            return prelude.literal(operand.values)
        kind, value = prelude.element_type(operand.dtype), operand.value
        if isinstance(value, Scalar):
            return self.names[value] if kind == "float" and value.dtype.kind == "f" else f"{kind}({self.names[value]})"
        return f"{kind}({self.affine(value)})"

    def _body(self, body: Sequence[Loop | TileOp]) -> None:
        for node in body:
            if isinstance(node, Loop):
                with self._loop(node):
                    self._body(node.body)
            elif node.kind in SYNCS:
                self._quote(node.source)
                self._sync(node)
            elif node.kind != "end":
                self._quote(node.source)
                self.instruction(node)

    def _quote(self, source: SourceLine) -> None:
        """Put the Python line above the first of the C++ lines that come from it."""
        if source != self._quoted:
            self.code.source = self._quoted = source
            if not self.code.lines or not self.code.lines[-1][0].endswith("{"):
                self.code.add("")
            self.code.comment(source.text or str(source))

    @contextmanager
    def _loop(self, loop: Loop) -> Iterator[None]:
        counter, name = loop.counter, self.names[loop.counter]
        self._quote(loop.source)
        head = f"for (int64_t {name} = {counter.start}; {name} < {counter.stop}; {name} += {counter.step})"
        with self.code.under(head, braces=True):
            self._declared.append({})
            self.is_after_barrier = False
            if counter.slots > 1:
                slot = self._declared[-1][counter] = self.identifiers.claim("slot", numbered=True)
                turn = f"({name} - {counter.start})" if counter.start else name
                self.code.add(
                    f"int {slot} = {turn if counter.step == 1 else f'{turn} / {counter.step}'} % {counter.slots};"
                )
            yield
            self._declared.pop()
        self._quoted = None

    def _sync(self, op: TileOp) -> None:
        if op.kind == "barrier":  # which is for CUDA
            return
        pipes = [f"PIPE_{pipe}" for pipe in op.pipes]
        call = f"{op.kind}({', '.join(pipes if op.kind == 'pipe_barrier' else [*pipes, f'EVENT_ID{op.event}'])});"
        if op.kind == "pipe_barrier" and op.pipes == ("V",) and self.chip == "a5":  # whose compiler refuses it
            return
        if op.inserted and op.pipes == ("M",):  # every product gets one anyway
            return
        when = "" if op.only is None else condition(op.only, self.routine.counters[op.id], self.names.__getitem__)
        self.code.add(f"if ({when}) {call}" if when else call)
        self.is_after_barrier = self.is_after_barrier or (op.pipes == ("V",) and not when)
