"""The `timing` command."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from simpler_nb.api.loading import load
from simpler_nb.api.ranks import Ranks
from simpler_nb.api.results.timing import Timing
from simpler_nb.api.suites.cases import heading
from simpler_nb.cli import scenes
from simpler_nb.cli.output import CLEAN, print_json, print_lines
from simpler_nb.model.ids import id_label
from simpler_nb.render.progress import status_line
from simpler_nb.render.report_text import Line


def add_options(parser: ArgumentParser) -> None:
    """Add the options of the `timing` command."""
    parser.add_argument(
        "--against",
        type=lambda word: Path(word).expanduser(),
        metavar="PATH",
        help="another run; says where the difference in time comes from",
    )
    group = parser.add_argument_group("what if (modelled)")
    group.add_argument("--speedup", action="append", default=[], metavar="KERNEL=FACTOR", help="2 is twice as fast")
    group.add_argument("--clusters", type=int, metavar="N")
    group.add_argument("--without", action="append", default=[], metavar="TASK:TASK", help="an edge, such as r1t3:r1t5")


def run(options: Namespace) -> int:
    """Print where the time went in one run, or in each rank."""
    subject = scenes.subject_of(options.paths, options)
    with status_line() as announce:
        announce("Timing")
        timings = subject.timing() if isinstance(subject, Ranks) else {"": subject.timing()}
        results = {rank: _result(timing, rank, options) for rank, timing in timings.items()}
    if options.format == "json":
        print_json(options, results.get("") or {"ranks": results})
    else:
        texts = (f"{rank}: {text}" if rank else text for rank, text in results.items())
        print_lines([*heading(subject), Line("\n\n".join(texts))])
    return CLEAN


def _result(timing: Timing, rank: str, options: Namespace) -> Any:
    if options.speedup or options.clusters is not None or options.without:
        edges = [edge.split(":") for edge in options.without]
        timing = timing.what_if(dict(map(_speedup, options.speedup)), options.clusters, edges)
    if options.against is None:
        return _json(timing) if options.format == "json" else str(timing)
    other = scenes.open_with(options.against, options) if scenes.is_scene(options.against) else load(options.against)
    if isinstance(other, Ranks):
        if rank not in other.ranks:
            raise ValueError(
                f"{options.against} has a capture for each rank, but none for this rank. Name the folder of one rank."
            )
        other = other[rank]
    gap = timing.against(other)
    difference = {"total": gap.total, "kernels": gap.kernels, "waits": gap.waits}
    return _json(timing) | {"against": difference} if options.format == "json" else str(gap)


def _speedup(given: str) -> tuple[str, float]:
    name, _, factor = given.rpartition("=")
    try:
        return name, float(factor if name else "")
    except ValueError:
        raise ValueError(f"--speedup takes KERNEL=FACTOR, such as matmul=2; got {given!r}.") from None


def _json(timing: Timing) -> dict[str, Any]:
    record = timing._record
    cores = {
        use.kind: {"cores": use.cores, "mean_busy": float(use.busy.mean()), "idle_while_ready": use.idle_total}
        | {"longest_idle": [(idle.start, idle.end) for idle in use.longest_idle]}
        for use in record.core_use
    }
    return {
        "makespan": timing.makespan,
        "unit": "us" if record.timeline.real else "ticks",
        "measured": timing.measured,
        "breakdown": timing.breakdown,
        "chain": [id_label(task.id) for task in timing.chain],
        **({"waited_for": timing.waited_for} if record.timeline.program.chips else {}),
        "by_kernel": timing.by_kernel,
        "cores": cores,
        "suggestions": timing.suggestions,
        "notes": [*timing.notes, *record.model_notes],
    }
