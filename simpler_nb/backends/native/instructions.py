"""Facts about pto-isa's instructions on the device: the pipe that runs each one, and the tiles that it writes."""

import re
from collections.abc import Sequence

from msgspec import Struct

from simpler_nb.model.instructions import Role, UnitFlag

_VECTOR = re.compile(
    r"T(ADD|SUB|MUL|DIV|MIN|MAX|AND|OR|XOR|SHL|SHR|REM|FMOD|POW|SEL|CMP)S?|T(ADD|SUB)S?C|T(L|P|SUB)?RELU"
    r"|T(ABS|NEG|NOT|EXP|LOG|R?SQRT|RECIP|CVT|TRANS|TRI|RANDOM|CONCAT|AXPY|HISTOGRAM|PAIRREDUCESUM|MULADDDST)"
    r"|T(ROW|COL)(SUM|PROD|(ARG)?M(AX|IN)|EXPAND(ADD|SUB|MUL|DIV|MAX|MIN|EXPDIF)?)|TPART(ADD|MUL|(ARG)?M(AX|IN))"
    r"|T(DE)?QUANT|T(DE)?INTERLEAVE|T(ADD|SUB)RELUCONV|TADDDEQRELU|TFUSEDMULADD(RELU)?|TSORT32|TMRGSORT"
    r"|TGATHERB?|TSCATTER"
)
_CUBE = re.compile(r"T(MATMUL|GEMV)(_ACC|_BIAS|_MX)?")
_COPY = re.compile(r"T(MOV|EXTRACT|INSERT)(_FP)?|TIMG2COL")
_FILL = re.compile(r"TEXPANDS|TFILLPAD(_INPLACE|_EXPAND)?")
_COPY_PIPES = {("UB", "UB"): "V", ("L0C", "UB"): "FIX", ("L0C", "L1"): "FIX", ("L1", "FB"): "FIX"}
_COPY_PIPES |= {("L1", memory): "MTE1" for memory in ("L0A", "L0B", "BT", "L0A scales", "L0B scales")}
_STORE_PIPES = {"UB": "MTE3", "L1": "MTE3", "L0C": "FIX"}
_WRITTEN = re.compile(r"c?dst.*|cMatrix|cOutMatrix")
_ACCUMULATES = re.compile(r"TAXPY|TMULADDDST|TFUSEDMULADD(RELU)?")
_UNIT_FLAG = re.compile(r"(?:Acc|ST)Phase::(Partial|Final)")
_PIPE_WITH_UNIT_FLAG = re.compile(r"\bTPipe<(?:[^<>,]*,){6} *true>")
_ON_THE_SCALAR_PIPE = ("scalar load", "scalar store", "dcci", "argument read")

WITHOUT_EFFECT = frozenset(
    (
        *("TASSIGN", "TRESHAPE", "TSUBVIEW", "TGET_SCALE_ADDR", "TFREE", "TPREFETCH_ASYNC"),
        *("SETFMATRIX", "SET_IMG2COL_RPT", "SET_IMG2COL_PADDING", "SET_QUANT_SCALAR", "SET_QUANT_VECTOR"),
    )
)
ENDS_WITH_A_DRAIN = frozenset(("TNOTIFY", "SYNCALL"))
THROUGH_A_TILE = frozenset(("TPUT", "TGET"))  # a load, a store, and the flags that they need


class Form(Struct, frozen=True, array_like=True):
    """One C++ overload of an instruction. `parameters` has the names of its parameters, separated by spaces."""

    number: int
    name: str
    parameters: str
    signature: str

    @property
    def unit_flag(self) -> UnitFlag:
        """How it uses the unit flag, by which the hardware orders a product and the instruction that takes it."""
        if match := _UNIT_FLAG.search(self.signature):
            return "Final" if match[1] == "Final" else "Partial"
        return "Final" if self.name == "TPUSH" and _PIPE_WITH_UNIT_FLAG.search(self.signature) else ""

    @property
    def adds(self) -> bool:
        """Whether it stores by adding atomically."""
        return "::AtomicAdd" in self.signature


def pipe_of(form: Form, memories: Sequence[str], chip: str) -> str | None:
    """Return the pipe that runs an instruction, or None if that is not known.

    `memories` says where each operand is: "GM", "FIFO", "GM FIFO", a memory of the core, "?", or "" for a number.
    """
    name, tiles = form.name, [memory for memory in memories if memory not in ("", "GM", "FIFO", "GM FIFO")]
    if "?" in tiles:
        return None
    if name in (*_ON_THE_SCALAR_PIPE, "TWAIT", "TTEST", "TPUT_ASYNC", "TGET_ASYNC", *ENDS_WITH_A_DRAIN):
        return "S"
    if not tiles:
        return None
    if name in ("TLOAD", "TPREFETCH"):
        return "MTE2"
    if name in ("TSTORE", "TSTORE_FP", "TPUSH"):
        return _STORE_PIPES.get(tiles[0])
    if name == "TPOP":  # with no slots in global memory, the other core writes the tile, and a pipe waits for that
        return "MTE2" if chip == "a2a3" or "GM FIFO" in memories else {"UB": "V", "L1": "MTE1"}.get(tiles[0])
    if name == "TCI":
        return "V" if len(tiles) > 1 else "S"
    if name in ("MGATHER", "MSCATTER"):
        return "V" if chip == "a5" and set(tiles) == {"UB"} else None
    if _FILL.fullmatch(name):
        return {"UB": "V", "L1": "MTE2"}.get(tiles[0])
    if _COPY.fullmatch(name):
        source = memories[form.parameters.split().index("src")] if "src" in form.parameters.split() else ""
        return _COPY_PIPES.get((source, tiles[0]))
    if _CUBE.fullmatch(name):
        return "M"
    return "V" if _VECTOR.fullmatch(name) and "GM" not in memories else None


def barrier_of(form: Form) -> str | None:
    """Return the pipe that `TSYNC<Op>()` waits for, or None if that is not known."""
    op = (re.findall(r"Op::(\w+)", form.signature) or [""])[0]
    named = {"TLOAD": "MTE2", "TSTORE_VEC": "MTE3", "TSTORE_MAT": "MTE3", "TSTORE_ACC": "FIX", "TMATMUL": "M"}
    return "V" if op in ("VECTOR", "TMOV_V2V", "TEXPANDS") or _VECTOR.fullmatch(op) else named.get(op)


def role_of(form: Form, parameter: str) -> Role:
    """Say whether an instruction reads, writes or updates the tile in this parameter, or uses it as scratch space."""
    if parameter in ("tmp", "scratch"):
        return "scratch"
    if form.name in ("scalar store", "TPOP") or (
        form.name == "TQUANT" and parameter in ("exp", "max", "scaling", "exp_zz")
    ):
        return "write"
    if not _WRITTEN.fullmatch(parameter):
        return "read"
    adds = _ACCUMULATES.fullmatch(form.name) or (form.name == "TMATMUL_ACC" and parameter == "cMatrix")
    return "update" if adds or form.name.startswith(("TINSERT", "TSCATTER")) else "write"
