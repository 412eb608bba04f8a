"""The `simpler-nb` command."""

import argparse
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib.metadata import version
from pathlib import Path

from simpler_nb.api.suites.cases import BAD_INPUT
from simpler_nb.api.suites.results import without_check
from simpler_nb.cli import captures, doctor, explain, lab, scenes, site, timing
from simpler_nb.cli.output import FORMATS, print_problem, print_results
from simpler_nb.publishing.lessons import OWN_FOLDER

_INTERRUPTED, _TERMINATED = 130, 143


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command that the arguments name, and return its exit status."""
    parser, words = _parser(), list(sys.argv[1:] if argv is None else argv)
    own = words[: words.index("--")] if "--" in words else words
    options = parser.parse_args(own)
    options.args = options.jupyter = words[len(own) + 1 :]
    if options.run is lab.run:
        options.args, options.jupyter = _split_for_lab(options, options.args)
    # In any format but text, standard output is kept for the result, and what kernels print goes to standard error.
    options.format = getattr(options, "format", None) or "text"
    options.stdout = sys.stdout
    on_terminate = signal.signal(signal.SIGTERM, lambda *_: sys.exit(_TERMINATED))  # so temporary files are removed
    try:
        with warnings.catch_warnings(), redirect_stdout(sys.stdout if options.format == "text" else sys.stderr):
            warnings.showwarning = lambda message, *_, **__: print_problem(message)
            return int(options.run(options))
    except BAD_INPUT as error:
        paths = [str(path) for path in getattr(options, "paths", ["."])]
        return print_results([without_check(paths, "", "unusable", str(error))], options)
    except KeyboardInterrupt:
        return _INTERRUPTED
    finally:
        signal.signal(signal.SIGTERM, on_terminate)


def _split_for_lab(options: argparse.Namespace, words: list[str]) -> tuple[list[str], list[str]]:
    """Split the words after `--` into the program's and JupyterLab's. A second `--` comes between the two."""
    if "--" in words:
        return words[: words.index("--")], words[words.index("--") + 1 :]
    return (words, []) if options.path and scenes.takes_arguments(options.path) else ([], words)


def _path(word: str) -> Path:
    """The shell leaves a `~` alone in quotes and in `--golden=~/good`."""
    return Path(os.path.expanduser(word))  # noqa: PTH111 (Path.expanduser raises for an unknown user)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="simpler-nb",
        description="Learn and debug the simpler task runtime.",
        epilog="Exit status: 0 clean, 1 errors or a mismatch, 2 unusable input, 3 nothing could be verified.",
    )
    parser.add_argument("--version", action="version", version=version("simpler-nb"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: object, summary: str, on_capture: bool = True) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        added.set_defaults(run=run)
        if on_capture:
            added.epilog = "Words after -- go to the script, or to pytest."
            added.add_argument(
                "paths",
                nargs="+",
                type=_path,
                metavar="PATH",
                help=(
                    "a script, a test, a pytest node id, a build folder, a capture or a log (- for standard input); "
                    "further paths are other files of the same run, or other runs"
                ),
            )
        return added

    opener = command(
        "lab", lab.run, "open the lessons, or a notebook on a scene or a capture, in JupyterLab", on_capture=False
    )
    opener.epilog = "Words after -- go to JupyterLab. With a script, they go to the script, up to a second --."
    opener.add_argument("path", nargs="?", type=_path, metavar="PATH", help="a scene or a capture to debug")
    opener.add_argument("--golden", type=_path, metavar="FILE", help="the expected values, as for compare")
    opener.add_argument("--dir", type=_path, default=OWN_FOLDER, help="where notebooks go (%(default)s)")

    check = command("check", captures.check, "find bugs in every case of some programs, or of a folder of tests")
    check.add_argument(
        "--acknowledge",
        action="append",
        default=[],
        metavar="KEY",
        help="the key of a finding that is intended, and should not be reported",
    )
    compare = command("compare", captures.compare, "find the first task whose values differ from golden ones")
    report = command("report", captures.report, "write the debugger as one HTML file")
    report.add_argument("-o", "--output", type=_path, required=True, metavar="PAGE")
    for each in (compare, report):
        kinds = (
            "a .npz, .npy, .safetensors or .pt file, another capture or a correct scene (by default, the scene's or "
            "folder's own values)"
        )
        each.add_argument("--golden", type=_path, metavar="FILE", help=kinds)
        each.add_argument(
            "--bind",
            action="append",
            default=[],
            metavar="NAME=TASK:ARG",
            help="which task's argument a golden array belongs to",
        )
        each.add_argument(
            "--rtol", type=float, help="relative tolerance (by default the test's, or one that suits the type)"
        )
        each.add_argument(
            "--atol", type=float, help="absolute tolerance (by default the test's, or one that suits the type)"
        )
    check.add_argument(
        "-j", "--jobs", type=int, metavar="N", help="how many cases to check at once (one for each core)"
    )
    check.add_argument("--strict", action="store_true", help="fail on warnings too")
    check.add_argument("-v", "--verbose", action="store_true", help="print every finding in full, and the notes too")
    explainer = command("explain", explain.run, "explain a kind of finding, with an example", on_capture=False)
    explainer.add_argument("kind", nargs="?", metavar="KIND", help="such as raw; leave it out to list the kinds")
    timer = command("timing", timing.run, "say where the time went, and what would help")
    timing.add_options(timer)
    for each in (check, compare, timer):
        formats = FORMATS[:2] if each is timer else FORMATS
        each.add_argument("--format", choices=formats, help="how to print the result (text)")
        each.add_argument("--json", action="store_const", const="json", dest="format", help="the same as --format json")

    record = command(
        "capture", captures.capture, "run a scene on upstream's real runtime, and record everything", on_capture=False
    )
    record.add_argument("path", type=_path, metavar="SCENE", help="a scene test or a PyPTO build folder")
    record.add_argument("-o", "--output", type=_path, required=True, metavar="FOLDER")
    record.add_argument("--device", type=int, default=0, metavar="N", help="the number of the NPU to run on (0)")
    for each in (opener, check, compare, report, timer, record):
        scenes.add_options(each)

    examiner = command("doctor", doctor.run, "say whether scenes will work here, and what is missing", on_capture=False)
    examiner.add_argument("--python", metavar="PROGRAM", help="a Python with upstream installed ($SIMPLER_PYTHON)")

    export = command("export-lessons", site.export, "write the lessons as a web site", on_capture=False)
    export.add_argument("folder", type=_path, metavar="FOLDER", help="where the pages go")
    export.add_argument("--dir", type=_path, help=f"the notebooks ({OWN_FOLDER} if it is here, else the originals)")
    export.add_argument("--live", action="store_true", help="make a site on which the lessons run in the browser")
    export.add_argument(
        "--pyodide", type=_path, metavar="FOLDER", help="Pyodide's full distribution, unpacked, which has bfloat16"
    )
    tester = command(
        "check-lessons",
        site.check,
        "test that each exercise fails as given, and passes with its solution",
        on_capture=False,
    )
    tester.add_argument("paths", nargs="*", type=_path, metavar="PATH", help="notebooks, or folders of them")
    return parser
