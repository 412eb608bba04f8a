"""The course's exercises. They are checked here, so that a lesson does not show its own answer.

To add one, write a function from the learner's answer to a Grade, and list it in `EXERCISES` with its first hint.
"""

import traceback
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from simpler_nb.examples.exercises import capacity, graphs, kernels, real_work
from simpler_nb.examples.grading import Grade, NotYet

EXERCISES: dict[int, tuple[Callable[..., Grade], str]] = {
    1: (kernels.multiply, "Which of its two inputs does the kernel use? It must write into `out[...]`."),
    2: (graphs.tags, "Which of the kernels read `x`? Each needs a tag that makes it wait for earlier writers."),
    3: (graphs.tree, "`pop()` takes the newest sum, which the next addition must then wait for."),
    4: (graphs.one_total, "Allocate the total once, with an initial value. Which tag reads and writes it?"),
    5: (graphs.rows, "The TensorMap sees the view that you pass, and not the rows that the kernel touches."),
    6: (graphs.two_writers, "Two tasks write `t`. Which of them must wait for the other, and which tag makes it wait?"),
    7: (graphs.lifetime, "A tensor lives as long as the scope that allocated it. The top level has its own ring."),
    8: (kernels.blocks, "Block 1 should begin at element 2, and block 2 at element 4."),
    9: (graphs.marked_dump, "Positions count from 0, in the order of the arguments of `g.submit`."),
    10: (real_work.wrong_kernel, "Give `capture.compare` a reference for each kernel in turn."),
    11: (kernels.flags, "Follow the data: which pipe makes `y`, which stores it, and which ends the kernel?"),
    12: (kernels.padding, "What does `tl.load` put in the elements that lie outside the tensor?"),
    13: (kernels.on_the_device, "Decorate it with `@tl.kernel`, and use `tl.load`, `tl.maximum` and `tl.store`."),
    14: (real_work.wrong_tag, "`momentum.graph.check()` names two tasks. Look at how each tags `velocity`."),
    15: (real_work.missing_flag, "`product.graph.check()` names two instructions. Which pipe runs each?"),
    16: (
        capacity.shorter_lives,
        "One tensor is needed by every step. Each other tensor is needed by one step only, so give it its own scope.",
    ),
    17: (capacity.cheapest_change, "Which cores are busy? Try `attention.what_if(speedup={...}, clusters=...)`."),
    18: (real_work.missing_dependency, "Which tensors does `combine` read, and which task writes each of them?"),
    19: (kernels.real_tanh, "`tl.exp` has an instruction, and tanh(v) is (e - 1) / (e + 1), where e is exp(2 * v)."),
    20: (real_work.misplaced_wait, "What must a chip have done before it can afford to wait, and what needs the wait?"),
}
_PACKAGE = str(Path(__file__).parents[2])


def check_exercise(lesson: int, *answer: Any) -> Grade:
    """Grade the answer to a lesson's exercise. An answer that raises an error gets a failing Grade."""
    if lesson not in EXERCISES:
        raise ValueError(f"There is no lesson {lesson!r}. They are numbered from 1 to {max(EXERCISES)}.")
    check, hint = EXERCISES[lesson]
    try:
        result = check(*answer)
    except NotYet as unmet:
        result = Grade(False, unmet.reason, unmet.evidence, unmet.hint)
    except Exception as error:
        result = Grade(False, _in_words(error))
    return result if result.passed or result.hint else replace(result, hint=hint)


def _in_words(error: Exception) -> str:
    """Describe an error, and quote the learner's line if the error came from the learner's code."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(_PACKAGE)]
    where = f"\nAt line {frames[0].lineno}: `{frames[0].line}`" if frames and frames[0].line else ""
    return f"{type(error).__name__}: {error}{where}"
