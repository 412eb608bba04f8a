"""The `explain` command."""

import difflib
from argparse import Namespace

from simpler_nb.analysis.rules.registry import RULES
from simpler_nb.cli.output import CLEAN, print_text
from simpler_nb.render.explanation import explanation_text, summary


def run(options: Namespace) -> int:
    """Explain one kind of finding, or list them all."""
    if options.kind is None:
        print_text("\n".join(f"{kind:17} {summary(rule)}" for kind, rule in sorted(RULES.items())))
        return CLEAN
    kind = options.kind.lower().replace("-", "_")
    if kind not in RULES:
        close = difflib.get_close_matches(kind, RULES, n=1)
        hint = f"Did you mean {close[0]}?" if close else "Run `simpler-nb explain` to list the kinds."
        raise ValueError(f"There is no kind of finding called {options.kind!r}. {hint}")
    print_text(explanation_text(RULES[kind]))
    return CLEAN
