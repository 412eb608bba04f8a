"""Each exercise against its likely wrong answers, and against right ones that are not its solution."""

import ast
import re
from functools import cache

import nbformat
import pytest

import simpler_nb as snb
from simpler_nb.examples import grade
from tests.course import LESSONS, NOTEBOOKS, solution_of, tagged

GIVEN, SOLVED = "given", "solved"
AFTER_FILL = ("g.submit(fill,", "first = g.submit(fill,", "bump, Output(x)", "bump, Output(x), after=[first]")
AFTER_CLEAR = ("g.submit(fill, Output(t), 0", "c = g.submit(fill, Output(t), 0", '"set"', '"set", after=c')
LAST_FLAG = '    tl.set_flag("MTE3", "S", 7)\n    tl.wait_flag("MTE3", "S", 7)\n'
FIRST_USE = "g.submit(accumulate, Input(first), InOut(y))"

# The lesson, the text to start from, pairs of what to replace and with what, and words of the verdict.
WRONG = [
    (1, GIVEN, ("a * a", "a + b"), " differ"),
    (1, GIVEN, ("out[...] = a * a", "out = a * b"), "out[...]"),
    (1, GIVEN, ("out[...] = a * a", "return a * b"), "out[...]"),
    (1, GIVEN, ("a * a", "a * bb"), "NameError"),
    (1, GIVEN, ("(a, b, out)", "(a, b)"), "one parameter for each argument"),
    (2, GIVEN, AFTER_FILL, "the tags can make every edge"),
    (2, GIVEN, ("bump, Output", "bump, Input"), "Input"),
    (2, GIVEN, ("bump, Output", "bump, snb.NoDep"), "wait for earlier writers"),
    (2, GIVEN, ("fill, Output", "fill, InOut"), "wait for earlier writers"),
    (2, GIVEN, ("    g.submit(bump, Output(x))\n", "", "5.0", "6.0"), "Keep the exercise's 3 tasks"),
    (2, GIVEN, ("bump, Output", "bump, Inout"), "At line 3: `g.submit(bump, Inout(x))`"),
    (3, GIVEN, ("todo.pop(), todo.pop()", "todo.pop(0), todo.pop()"), "it is 7"),
    (3, SOLVED, ("> 2", "> 6"), "Keep the exercise's 7 tasks"),
    (3, GIVEN, ("def attempt", "add = snb.kernel('aiv', cost=3 / 7)(add.function)\ndef attempt"), "not the kernel"),
    (4, GIVEN, ('"first")', '"first", fill=1.0)', '"total")', '"total", fill=1.0)'), "different totals"),
    (4, SOLVED, (", fill=0", ""), "with an initial value"),
    (4, SOLVED, ("fill=0", "fill=1"), " differ"),
    (4, SOLVED, ("InOut(total)", "Output(total)"), "`Output` does not say so"),
    (4, SOLVED, ("InOut(total)", "NoDep(total)"), "`NoDep` does not say so"),
    (4, SOLVED, ("InOut(total)", "InOut(y)"), "Let the runtime allocate it"),
    (5, SOLVED, ("InOut", "Output"), "`Output` does not say so"),
    (5, SOLVED, ("InOut", "snb.NoDep"), "`NoDep` does not say so"),
    (5, GIVEN, ("InOut", "Output"), "`Output` does not say so"),
    (5, GIVEN, ("range(4)", "range(1)", "o[row]", "o[:]"), "Keep the exercise's 4 tasks"),
    (5, GIVEN, ("InOut(o)", "InOut(o, manual_dep=True)"), "turns the TensorMap off"),
    (5, GIVEN, ("InOut(o)", "InOut(o[i : i + 1])"), "first row has index 0"),
    (6, GIVEN, ("Output(t), 0.0", "New((4,)), 0.0"), "no longer all use `t`"),
    (6, GIVEN, ("Output(t), 0.0", "InOut(t), 0.0"), "wait for the other"),
    (6, GIVEN, ("0.0", "2.0"), "Keep the values"),
    (6, GIVEN, AFTER_CLEAR, "the tags can make every edge"),
    (7, GIVEN, ("with g.scope():", "if True:"), "one of the two tensors at a time"),
    (7, GIVEN, ("Input(first)", "Input(g.tensor(np.ones(256, 'float32')))"), "Keep both `New` tensors"),
    (7, GIVEN, (FIRST_USE, f"with g.scope(): {FIRST_USE}"), "as long as the scope"),
    (8, GIVEN, ("start + 2", "start + 1"), "Block 1 should begin"),
    (8, GIVEN, ("out[start : start + 2] = block.index", "if not start: out[:] = np.arange(8) // 2"), "block 0 writes"),
    (8, GIVEN, ("block.index", "block.idx"), "AttributeError"),
    *((9, GIVEN, ("[0]", answer), "count from 0") for answer in ("[0, 1]", "True", "[]", "[2]", "['weight']", "'1'")),
    (10, SOLVED, ("add_bias", "add_bais"), "No kernel is called"),
    (10, SOLVED, ('"add_bias"', "['add_bias']"), "No kernel is called"),
    (10, SOLVED, ("add_bias", "scale"), "right result for the inputs"),
    (10, SOLVED, ("7", "8"), "not in column 8"),
    (11, SOLVED, (LAST_FLAG, ""), "which ends the kernel"),
    (11, SOLVED, (LAST_FLAG, LAST_FLAG * 2), "Follow the data"),
    (11, SOLVED, ('"V", "MTE3"', '"MTE3", "V"'), "Follow the data"),
    (11, SOLVED, ('"MTE3", "S"', '"MTE3", "SS"'), "SS"),
    (12, SOLVED, ("pad=-np.inf", "pad=-1000"), "any finite number"),
    (12, SOLVED, ("pad=-np.inf", "pad=np.inf"), "outside the tensor"),
    (12, GIVEN, ("x.shape[1], 16", "32, 16"), "outside the tensor"),
    (19, SOLVED, ("1 - 2 / (", "(tl.exp(2 * values) - 1) / ("), "occurs only once"),
    (19, SOLVED, ("2 * values", "values"), " differ"),
    (19, GIVEN, ("tl.tanh(values)", "tl.tanh(values) + 0"), "no instruction for tanh"),
    (12, GIVEN, ("16", "8"), "any number of columns"),
    (13, GIVEN, ('@snb.kernel("aiv")', "@tl.kernel"), "tl.load"),
    (13, SOLVED, ("tl.maximum", "tl.minimum"), " differ"),
    (14, GIVEN, ("20", "20"), "is right"),
    (14, SOLVED, ("24", "27"), "does not tag"),
    (14, SOLVED, ("24", "'24'"), "has no line '24'"),
    (14, SOLVED, ("add_input", "add_inout"), "does not write"),
    (14, SOLVED, ("add_input", "add_output"), "does not make the task wait"),
    (14, SOLVED, ("add_input", "Input"), "No tag is spelled"),
    (15, SOLVED, ('"MTE1", "M"', '"M", "MTE1"'), "the wrong way"),
    (15, SOLVED, ('"MTE1"', '"MTE2"'), "already waits"),
    (15, SOLVED, ('"MTE1"', '"MTE4"'), "No pipe is called"),
    (15, SOLVED, ("22", "21"), "is not between"),
    (16, GIVEN, ("with g.scope():", "if True:"), "HEAP_RING_DEADLOCK"),
    (16, GIVEN, ("range(steps)", "range(4)"), "Keep a `New` for each step"),
    (16, SOLVED, ("        for step", "    for step"), "after its scope has ended"),
    (17, SOLVED, ('"pv"', '"softmax"'), "Which cores are busy"),
    (17, SOLVED, ("2", "8"), "fewer clusters can meet"),
    (17, SOLVED, ("2", "'2'"), "1 to 8 clusters"),
    (17, SOLVED, ("pv", "PV"), "No kernel is called"),
    (18, SOLVED, ('"scale", ', ""), "would not wait for `scale`"),
    (18, SOLVED, ("15", "13"), "reads only `x`"),
    (18, SOLVED, ('"shift"', '"shifted"'), "No earlier task"),
    (20, SOLVED, ("15", "18"), "must stay after the store"),
    (20, SOLVED, ("19", "18"), "still wait before"),
    (20, SOLVED, ("19", "21"), "read its slot before"),
]
RIGHT = [
    (4, SOLVED, (", fill=0", "", "accumulate, Input(a), InOut(total)", "copy, Input(a), Output(total)")),
    (
        4,
        SOLVED,
        (
            "g.alloc(New",
            "g.submit(snb.kernel('aiv')(lambda a, b, out: np.add(a, b, out=out)), Input(a), Input(b), New",
            "    g.submit(accumulate, Input(a), InOut(total))\n    g.submit(accumulate, Input(b), InOut(total))\n",
            "",
        ),
    ),
    (5, GIVEN, ("bump_row, InOut(o), i", "bump, InOut(o[i : i + 1])")),
    (17, SOLVED, ("pv", "qk")),
    (15, SOLVED, ('"MTE1", "M"', '"PIPE_MTE1", "PIPE_M"')),
    (3, GIVEN, ("todo.append(", "todo.insert(0, ")),
    (
        4,
        GIVEN,
        (
            '    g.submit(accumulate, Input(a), New((4,), "float32", name="first"))',
            "",
            '"total")',
            '"total", fill=0)',
            "    g.submit(copy",
            "    g.submit(accumulate, Input(a), InOut(total))\n    g.submit(copy",
        ),
    ),
    (5, GIVEN, ("InOut(o), i", "InOut(o[i])", "(o, row)", "(o)", "o[row]", "o")),
    (7, GIVEN, (f"\n    {FIRST_USE}", "", "1.0).output", f"1.0).output\n        {FIRST_USE}")),
]


@cache
def lesson(number):
    """The notebook, with what its first cell imports and defines."""
    notebook, variables = nbformat.read(NOTEBOOKS[LESSONS[number - 1]], as_version=4), {}
    for cell in notebook.cells:
        if cell.cell_type == "code" and "tags" not in cell.metadata and "@interact" not in cell.source:
            tree = ast.parse(cell.source)
            tree.body = [statement for statement in tree.body if not isinstance(statement, ast.Expr | ast.Try)]
            if not variables or number == 9:  # whose check takes a function of the lesson
                exec(compile(tree, "<lesson>", "exec"), variables)
    return notebook, variables


def verdict(number, start, edits, tmp_path):
    notebook, variables = lesson(number)
    answer = solution_of(notebook) if start == SOLVED else tagged(notebook, "exercise").source
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        assert old in answer
        answer = answer.replace(old, new)
    (path := tmp_path / "answer.py").write_text(answer, "utf-8")
    exec(compile(answer, path, "exec"), variables := dict(variables))
    return eval(tagged(notebook, "check").source, variables)


@pytest.mark.parametrize(("number", "start", "edits", "words"), WRONG)
def test_a_wrong_answer_gets_a_hint(number, start, edits, words, tmp_path):
    grade = verdict(number, start, edits, tmp_path)
    assert repr(grade).startswith("Not yet") and grade.hint and words in repr(grade)
    assert grade._evidence is None or grade._evidence().steps


@pytest.mark.parametrize(("number", "start", "edits"), RIGHT)
def test_another_right_answer_passes(number, start, edits, tmp_path):
    assert repr(verdict(number, start, edits, tmp_path)).startswith("Correct")


TAGS = ("Input", "InOut", "Output", "NoDep")


@pytest.mark.parametrize("number", [2, 3, 4, 5, 6, 7, 16])
def test_no_change_of_one_tag_in_a_solution_passes(number, tmp_path):
    solution = solution_of(lesson(number)[0])
    for found in re.finditer(rf"\b({'|'.join(TAGS)})\(", solution):
        for tag in set(TAGS) - {found[1]}:
            changed = f"{solution[: found.start()]}snb.{tag}({solution[found.end() :]}"
            assert not verdict(number, SOLVED, (solution, changed), tmp_path).passed, changed


@pytest.mark.parametrize("number", [2, 6])
def test_making_every_tag_inout_does_not_pass(number, tmp_path):
    assert "does not say so" in repr(verdict(number, GIVEN, ("Input(", "InOut(", "Output(", "InOut("), tmp_path))


@pytest.mark.parametrize(
    "require", [["no edges"], "no edges", {"no edges": lambda g: False}, {"no edges": "False"}, ()]
)
def test_requirements_of_a_wrong_type_are_refused_even_if_the_answer_is_wrong(require):
    g = snb.Graph()
    g.submit(snb.kernel("aiv")(lambda: 1 / 0))
    with pytest.raises(TypeError, match="require must"):
        grade(g, require=require)


def test_every_exercise_has_wrong_answers_here():
    assert {number for number, *_ in WRONG} == set(range(1, len(LESSONS) + 1))
