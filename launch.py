#!/usr/bin/env python3
"""Install simpler_nb into .venv, then start it. Needs only the standard library.

python3 launch.py              open JupyterLab on the first lesson
python3 launch.py test [ARGS]  run the tests; ARGS go to pytest
python3 launch.py bench [ARGS] run the benchmarks
python3 launch.py lint         run ruff, mypy and import-linter
python3 launch.py COMMAND ...  run `simpler-nb COMMAND ...`
"""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = str(BIN / "python")
EXTRAS = {"test": "test", "bench": "test", "lint": "test,lint"}
WHEELS_ONLY = ["--only-binary", ":all:", "--no-binary", "simpler-nb"]


def install(extras: str) -> None:
    """Bring .venv up to date; does nothing while pyproject.toml and the JupyterLab extension are unchanged."""
    stamp = VENV / f"installed-{extras or 'base'}"
    copied = [ROOT / "pyproject.toml", *sorted((ROOT / "simpler_nb/frontends/notebook/extension").rglob("*.js*"))]
    wanted = hashlib.sha256(b"".join([*map(Path.read_bytes, copied), bytes(ROOT)])).hexdigest()
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing into {VENV} ...", flush=True)
    if not any(BIN.glob("uv*")):
        subprocess.run([sys.executable, "-m", "venv", str(VENV)], check=True)
        subprocess.run([PYTHON, "-m", "pip", "install", "--quiet", "uv"], check=True)
    target = f".[{extras}]" if extras else "."
    # An old system gets the newest releases that have wheels for it, and so needs no compiler.
    uv_install = [PYTHON, "-m", "uv", "pip", "install", "--quiet", "--python", PYTHON, *WHEELS_ONLY]
    subprocess.run([*uv_install, "--reinstall-package", "simpler-nb", "--editable", target], check=True, cwd=ROOT)
    if subprocess.run([*uv_install, "pygraphviz>=2"], check=False, capture_output=True).returncode:
        print("pygraphviz has no wheel for this system. Graphs are laid out by `dot` if there is one, or else plainly.")
    stamp.write_text(wanted)


def run_in_root(*commands: list[str]) -> int:
    """Run every command, and return the first failure's status."""
    statuses = [subprocess.run(command, cwd=ROOT, check=False).returncode for command in commands]
    return next((status for status in statuses if status), 0)


def main(arguments: list[str]) -> int:
    if arguments[:1] in (["-h"], ["--help"]):
        print(__doc__)
        return 0
    if not arguments or arguments[0].startswith("-"):
        arguments = ["lab", *arguments]
    command, *rest = arguments
    try:
        install("live" if "--live" in rest else EXTRAS.get(command, ""))
    except subprocess.CalledProcessError as error:
        print(f"Installation failed at: {' '.join(error.cmd)}", file=sys.stderr)
        return 1
    if command == "test":
        return run_in_root([PYTHON, "-m", "pytest", *rest])
    if command == "bench":
        return run_in_root([PYTHON, "-m", "tests.bench", *rest])
    if command == "lint":
        ruff = [PYTHON, "-m", "ruff"]
        mypy = [PYTHON, "-m", "mypy"]
        return run_in_root([*ruff, "check"], [*ruff, "format", "--check"], mypy, [str(BIN / "lint-imports")])
    cli = [PYTHON, "-m", "simpler_nb", *arguments]
    if os.name == "posix":
        os.execv(PYTHON, cli)  # so that Ctrl-C reaches JupyterLab alone
    return subprocess.run(cli, check=False).returncode


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036 (this file runs before anything checks the version)
        sys.exit(f"simpler_nb needs Python 3.11 or newer; this is {sys.version.split()[0]}.")
    sys.exit(main(sys.argv[1:]))
