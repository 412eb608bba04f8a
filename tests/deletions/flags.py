"""Deletes each flag pair of a scene's kernels from its source. A flag that a loop primes and drains counts as one."""

import re
from pathlib import Path

from simpler_nb.backends.backend import Backend
from tests.deletions.proof import orderings
from tests.deletions.trial import Trial, edited, errors

_SYNC = re.compile(r"\b(?:set_flag|wait_flag|pipe_sync)\s*\([^;]*\);")


def trials(open_scene):
    """Flags change no value, so each compilation deletes one pair in every kernel."""
    graph = open_scene().graph
    assert not errors(graph.check())
    by_kernel = {}
    for call_trace in Backend(graph._catalog.program).observe().call_traces.calls:
        by_kernel.setdefault(call_trace.kernel, []).append(call_trace)
    pairs = {kernel: _pairs(call_traces) for kernel, call_traces in by_kernel.items()}
    for turn in range(max(map(len, pairs.values()))):
        chosen = {kernel: own[turn] for kernel, own in pairs.items() if turn < len(own)}
        with edited(_without({source for pair in chosen.values() for source in pair})):
            keys = errors(open_scene().graph.check())
        for kernel, pair in chosen.items():
            where = f"{kernel}, lines {', '.join(map(str, sorted(source.line for source in pair)))}"
            found, (proven, reason) = any(f":{kernel}@" in key for key in keys), _proof(by_kernel[kernel], pair)
            assert not (found and proven), f"a false error in {where}"
            yield Trial(kernel, where, found, reason if proven else "")


def _pairs(call_traces):
    groups = []
    for call_trace in call_traces:
        raised = {}
        for step in (step for step in call_trace.steps if step.channel and not step.implied):
            if step.kind == "set":
                raised[step.channel] = step.source
            else:
                pair = {raised.pop(step.channel), step.source}
                joined = pair.union(*(group for group in groups if group & pair))
                groups = [group for group in groups if not group & pair] + [joined]
    return sorted(groups, key=lambda group: min(source.line for source in group))


def _without(sources):
    texts = {}
    for source in sources:
        path = Path(source.path)
        lines = (texts.get(path) or path.read_text()).split("\n")
        rest, count = _SYNC.subn(lambda call: ";" + "\n" * call[0].count("\n"), "\n".join(lines[source.line - 1 :]), 1)
        assert count and _SYNC.search("\n".join(lines[source.line - 1 : source.line + 2])), source
        texts[path] = "\n".join([*lines[: source.line - 1], rest])
    return texts


def _proof(call_traces, pair):
    own, others = {source.line for source in pair}, set()
    for call_trace in call_traces:
        deleted = {at for at, step in enumerate(call_trace.steps) if step.source in pair and not step.implied}
        before, after = orderings(call_trace.steps), orderings(call_trace.steps, deleted)
        if None in after.values():
            return False, ""
        others.update(line for hazard, lines in before.items() if own & set(lines) for line in after[hazard])
    if others:
        return True, f"the sync at lines {', '.join(map(str, sorted(others)))} orders the same instructions"
    return True, "every hazard is already ordered by other flags"
