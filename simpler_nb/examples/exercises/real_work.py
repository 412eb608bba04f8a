"""Exercises whose answer is a diagnosis."""

from simpler_nb.examples.grading import Grade, demand
from simpler_nb.examples.real_scenes import SOURCES
from simpler_nb.support.text import listing
from simpler_nb.targets.chips import PIPES

_MYSTERY_KERNELS = ["stage", "project", "add_bias", "relu", "scale"]
_TAGS = ["add_input", "add_output", "add_inout", "add_no_dep"]


def wrong_kernel(name: object, column: object) -> Grade:
    """Grade lesson 10: the name of the wrong kernel, and the column that it gets wrong."""
    demand(
        name in _MYSTERY_KERNELS,
        f"No kernel is called {name!r}.",
        f"The kernels are {listing(_MYSTERY_KERNELS, most=5)}.",
    )
    demand(name == "add_bias", f"`{name}` gives the right result for the inputs that it received.")
    demand(
        column in (7, -1),
        f"The kernel is `{name}`, but the error is not in column {column!r}.",
        "The comparison lists the wrong elements.",
    )
    return Grade(True, "`add_bias` skips the last column.")


def wrong_tag(line: object, tag: object) -> Grade:
    """Grade lesson 14: the line of momentum.cpp that has the wrong tag, and the right tag."""
    text = _line_of("momentum.cpp", line)
    demand(tag in _TAGS, f"No tag is spelled {tag!r}.", f"The tags are {listing(_TAGS)}.")
    demand(
        any(f".{each}(" in text for each in _TAGS),
        f"Line {line} does not tag an argument: `{text}`",
        "A task's tags are on the lines above the one that submits it.",
    )
    demand(
        "add_no_dep" in text,
        f"`{text}` is right.",
        "One tag in the report makes its task wait for no earlier writer. Which one?",
    )
    demand(
        tag != "add_inout",
        "That makes the edge, but `SCALE` does not write `velocity`.",
        "Choose the tag that says only what `SCALE` does.",
    )
    demand(
        tag == "add_input",
        f"`{tag}` does not make the task wait for earlier writers.",
        "`SCALE` reads its first argument.",
    )
    return Grade(True, "`SCALE` reads `velocity`, and as an Input it waits for the task that wrote it.")


def missing_flag(setter: object, waiter: object, line: object) -> Grade:
    """Grade lesson 15: the two pipes of the missing flag, and the line of product.cpp that it goes before."""
    text, pipes = _line_of("product.cpp", line), [str(pipe).upper().removeprefix("PIPE_") for pipe in (setter, waiter)]
    for pipe in pipes:
        demand(pipe in PIPES, f"No pipe is called {pipe!r}.", f"The pipes are {listing(list(PIPES), most=len(PIPES))}.")
    demand(
        pipes != ["M", "MTE1"], "The two pipes are the wrong way round.", "The pipe that makes a tile sets the flag."
    )
    demand(pipes == ["MTE1", "M"], f"{pipes[1]} already waits for everything that it needs from {pipes[0]}.")
    demand(
        text.startswith("TMATMUL"),
        f"The pipes are right, but a flag placed before `{text}` is not between the two instructions.",
        "Put the flag after the instruction that makes the tile, and before the one that uses it.",
    )
    return Grade(True, "The existing flag protects `left`, but `right` is moved only after that flag has been set.")


def missing_dependency(line: object, deps: object) -> Grade:
    """Grade lesson 18: the line of stages.py to change, and the names that its `deps` should list."""
    text, stages = _line_of("stages.py", line), {"scale", "shift"}
    demand("pl.at(" in text, f"Line {line} does not start a task: `{text}`", "`deps` is an argument of `pl.at`.")
    demand('"combine"' in text, "That task reads only `x`, which no task writes.", "Change the task that must wait.")
    names = set(map(str, deps)) if isinstance(deps, list | tuple | set) else {str(deps)}
    demand(
        names <= stages, f"No earlier task is called {min(names - stages, default='')!r}.", "See the names after `as`."
    )
    demand(names == stages, f"`combine` would not wait for `{min(stages - names, default='')}`.")
    return Grade(True, "`combine` reads what both tasks write, so it must wait for both.")


def misplaced_wait(line: object, before: object) -> Grade:
    """Grade lesson 20: the line of all_reduce.cpp to move, and the line that it should come before."""
    moved, target = _line_of("all_reduce.cpp", line), _line_of("all_reduce.cpp", before)
    demand(
        "TNOTIFY" not in moved,
        "The notification must stay after the store and its barrier, or the neighbour may read an empty slot.",
    )
    demand("TWAIT" in moved, f"`{moved}` is where it should be.", "The report names the line at which each chip stops.")
    lines = (SOURCES / "all_reduce.cpp").read_text("utf-8").splitlines()
    notify = next(number for number, text in enumerate(lines, 1) if "TNOTIFY" in text)
    assert isinstance(before, int)
    demand(before > notify, "Every chip would still wait before it has sent anything.", "Which line rings the bell?")
    demand(
        target == "TLOAD(passed, inbox);",
        "The hang is gone, but a chip would read its slot before the neighbour has filled it.",
        "Wait before the line that needs the neighbour's tile.",
    )
    return Grade(True, "Each chip now sends first, and waits only when it needs the neighbour's tile.")


def _line_of(file: str, line: object) -> str:
    """Return a line of one of the lesson's original source files, not of a copy that the learner may have edited."""
    lines = dict[object, str](enumerate((SOURCES / file).read_text("utf-8").splitlines(), 1))
    known = isinstance(line, int) and line in lines
    demand(known, f"{file} has no line {line!r}.", f"Give a number from 1 to {len(lines)}.")
    return lines[line].strip()
