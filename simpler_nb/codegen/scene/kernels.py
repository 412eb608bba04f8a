"""Chooses the C++ kernel for each task: PTO instructions for a tile kernel, and a skeleton for a numpy kernel."""

import inspect
import textwrap
from collections.abc import Callable, Hashable
from functools import cache

from msgspec import Struct

from simpler_nb.backends.native.interface import native_code
from simpler_nb.codegen.code import Code, Identifiers
from simpler_nb.codegen.pto import prelude
from simpler_nb.codegen.pto.kernel import pto_source
from simpler_nb.codegen.scene.refusals import refuse
from simpler_nb.codegen.scene.text import cpp_type, scalar_type
from simpler_nb.frontends.tile.language.ir import Routine
from simpler_nb.frontends.tile.language.tracing import tracer_of
from simpler_nb.model.dtypes import dtype_label
from simpler_nb.model.dump import DIRECTION_OF_TAG
from simpler_nb.model.geometry.elements import stand_ins
from simpler_nb.model.kernel import SKELETON_MARK, Kernel
from simpler_nb.model.program import Program, TaskRecord
from simpler_nb.targets.target import Spellings


class SceneKernel(Struct, frozen=True, eq=False):
    """One kernel of a scene. Tasks that give a Python kernel other kinds of arguments may need one each.

    `name` is distinct, and safe as a file's name. `task` is the first task that runs it. A tile kernel has a `routine`.
    """

    name: str
    kernel: Kernel
    task: TaskRecord
    routine: Routine | None

    @property
    def directions(self) -> list[str]:
        """How the test describes each tensor argument: "in", "out" or "inout"."""
        return [DIRECTION_OF_TAG[arg.tag] for arg in self.task.args]


class NumberedKernels(Struct, frozen=True):
    """A scene's kernels in the order of their func_ids, and the func_ids in the three slots of each task."""

    all: list[SceneKernel]
    func_ids: dict[int, tuple[int | None, ...]]


def choose_kernels(program: Program) -> NumberedKernels:
    """Decide which kernels a Program's scene has. No kernel is written yet, so none can be refused."""
    kernels: list[SceneKernel] = []
    names, numbers = Identifiers(), dict[Hashable, int]()

    def func_id(kernel: Kernel, task: TaskRecord) -> int:
        routine = None
        if tracer := tracer_of(kernel):
            routine = tracer.routine([*stand_ins(arg.view for arg in task.args if arg.view), *task.scalars])
        key = kernel, _kinds_of_arguments(task), routine and _outline(routine)
        if key not in numbers:
            numbers[key] = len(kernels)
            wanted = kernel.name.lower()  # some file systems do not tell cases apart
            kernels.append(SceneKernel(names.claim(wanted, numbered=True), kernel, task, routine))
        return numbers[key]

    _outline = cache(_what_its_code_depends_on)
    known: dict[Hashable, tuple[int | None, ...]] = {}
    func_ids = {}
    for task in program.tasks:
        if task.runs_kernel and not task.nodes:
            if (key := (task.kernels, _kinds_of_arguments(task), _layout(task))) not in known:
                known[key] = tuple(func_id(kernel, task) if kernel else None for kernel in task.kernels)
            func_ids[task.index] = known[key]
    return NumberedKernels(kernels, func_ids)


def kernel_source(kernel: SceneKernel, chip: str, spellings: Spellings) -> Code | None:
    """Write a kernel's C++. Return None for a real kernel, which has its own."""
    if native_code(kernel.kernel):
        return None
    if kernel.routine:
        return pto_source(kernel.routine, chip, spellings)
    if kernel.kernel.function is None:
        refuse(f"The kernel `{kernel.kernel.name}` has no code.", kernel.task.source)
    return _skeleton(kernel.kernel, kernel.kernel.function, kernel.task, spellings)


def _kinds_of_arguments(task: TaskRecord) -> Hashable:
    tensors = [(DIRECTION_OF_TAG[arg.tag], arg.view and arg.view.dtype) for arg in task.args]
    return (*tensors, *map(type, task.scalars))


def _layout(task: TaskRecord) -> Hashable:
    """Return what decides a tile kernel's routine, apart from the kinds of its arguments. Other kernels give None."""
    if not any(map(tracer_of, task.kernels)):
        return None
    firsts: dict[int, int] = {}
    views = (arg.view for arg in task.args if arg.view)
    return tuple(
        (
            view.shape,
            view.strides,
            view.offset - firsts.setdefault(view.buffer, view.offset),
            list(firsts).index(view.buffer),
        )
        for view in views
    )


def _what_its_code_depends_on(routine: Routine) -> Hashable:
    """Arguments that overlap need flags between them, but only if one of them is written."""
    return tuple(
        (tensor.shape, tensor.strides, (tensor.group, tensor.offset) if routine.overlapping[tensor] else None)
        for tensor in routine.tensors
    )


def _skeleton(kernel: Kernel, function: Callable[..., object], task: TaskRecord, spellings: Spellings) -> Code:
    code, names = Code(), Identifiers(prelude.NAMES)
    code.comment(f"The kernel {kernel.name}, for an {kernel.core.upper()} core. In Python it is:")
    code.comment("")
    for line in _python_of(function).splitlines():
        code.comment(f"    {line}")
    code.add("", prelude.includes(spellings, with_blocks=kernel.takes_block), "")
    parameters = [names.claim(name) for name in _parameter_names(function, len(task.args) + len(task.scalars))]
    with code.under(prelude.ENTRY, braces=True):
        for position, (name, arg) in enumerate(zip(parameters, task.args, strict=False)):
            assert arg.view is not None
            tensor, kind = names.claim(f"{name}_tensor"), prelude.element_type(arg.view.dtype)
            code.comment(f"{arg.tag.spelling}, such as {dtype_label(arg.view.dtype)}{list(arg.view.shape)}")
            code.add(f"auto *{tensor} = reinterpret_cast<__gm__ TensorArgument *>(args[{position}]);")
            code.add(f"__gm__ {kind} *{name} = first_element<{kind}>(args[{position}]);")
        for position, value in enumerate(task.scalars, len(task.args)):
            kind = cpp_type(scalar_type(value))
            code.add(f"{kind} {parameters[position]} = from_u64<{kind}>(args[{position}]);")
        if kernel.takes_block:
            code.add("int block_index = get_block_idx(args), block_count = get_block_num(args);")
            code.add(*(["int block_lane = get_sub_block_id(args);"] if kernel.core == "aiv" else []))
        code.add("")
        code.comment(f"{SKELETON_MARK}. Each tensor has `shapes` and `strides`, which count elements.")
        code.comment("After stores through a pointer, call dcci, or the next task may read old values on the device.")
    return code


def _python_of(function: Callable[..., object]) -> str:
    try:
        return textwrap.dedent(inspect.getsource(function))
    except (OSError, TypeError):
        return "(Its source could not be found.)"


def _parameter_names(function: Callable[..., object], number: int) -> list[str]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    return [*names, *(f"arg{position}" for position in range(len(names), number))]
