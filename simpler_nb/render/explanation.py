"""Explains a kind of finding from its rule: for a terminal, for a card, and for the manual."""

from functools import cache
from html import escape
from inspect import cleandoc
from textwrap import fill, indent

from simpler_nb.analysis.findings.diagnostic import Diagnostic
from simpler_nb.analysis.rules.registry import RULES
from simpler_nb.render.markup import prose

_WIDTH = 100
_EXAMPLE = {
    "python": "This program has the mistake:",
    "cpp": "This scene has the mistake. Its tensor `y` has 4 rows of 16 floats.",
    "host": "This part of a host's orchestration has the mistake:",
    "shell": "This command gets the finding:",
}
_CHANGE = "This change corrects it:"


def summary(rule: type[Diagnostic]) -> str:
    """Return the first sentence of a rule's explanation."""
    return _paragraphs(rule)[0]


def explanation_text(rule: type[Diagnostic]) -> str:
    """Return the explanation for a terminal."""
    parts = [_title(rule), *(fill(paragraph, _WIDTH) for paragraph in _paragraphs(rule))]
    for introduction, _, code in _code_blocks(rule):
        parts += [fill(introduction, _WIDTH), indent(code, "    ")]
    return "\n\n".join(parts)


def explanation_markdown(rule: type[Diagnostic]) -> str:
    """Return the explanation as a section of the manual."""
    parts = [f"## {rule.name}", *(fill(paragraph, 120) for paragraph in _paragraphs(rule))]
    for introduction, language, code in _code_blocks(rule):
        parts += [introduction, f"```{language}\n{code}\n```"]
    return "\n\n".join(parts)


@cache
def explanation_html(kind: str) -> str:
    """Return the explanation folded under a link."""
    body = "".join(f"<p>{prose(paragraph)}</p>" for paragraph in _paragraphs(RULES[kind]))
    body += "".join(f"<p>{prose(words)}</p><pre>{escape(code)}</pre>" for words, _, code in _code_blocks(RULES[kind]))
    return f'<details class="snb-explanation"><summary>What does {prose(f"`{kind}`")} mean?</summary>{body}</details>'


def _title(rule: type[Diagnostic]) -> str:
    return f"{rule.name} (usually {'an' if rule.usual_severity == 'error' else 'a'} {rule.usual_severity})"


def _paragraphs(rule: type[Diagnostic]) -> list[str]:
    return [" ".join(paragraph.split()) for paragraph in cleandoc(rule.__doc__ or "").split("\n\n")]


def _code_blocks(rule: type[Diagnostic]) -> list[tuple[str, str, str]]:
    """Return the example and its correction, each with the sentence that introduces it and its language."""
    example = rule.example
    language = "python" if example.language == "host" else example.language
    return [(_EXAMPLE[example.language], language, example.wrong), (_CHANGE, "diff", example.change)]
