"""Run the demo, the tests or the linters in a virtual environment that is created on first use.

python scripts/dev.py demo|test|lint [arguments]

`test` runs pytest in parallel; `test -n 0` runs it in one process.
"""

# This file must parse on old Python versions, so that they reach the version check in main().

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
TEST_WORKER_COUNT = min(max(os.cpu_count() or 2, 2), 8)
# For each task, the requirement to install and the commands for `python -m`.
TASKS = {
    "demo": (".", ["crawler demo"]),
    # `loadfile` keeps a file's tests in one worker, so a module-scoped fixture is set up once.
    "test": (".[test]", [f"pytest -n {TEST_WORKER_COUNT} --dist loadfile"]),
    "lint": (".[test,lint]", ["ruff check .", "ruff format --check .", "mypy"]),
}


def run_module(command: str, *arguments: str) -> None:
    exit_code = subprocess.call([PYTHON, "-m", *command.split(), *arguments], cwd=ROOT)
    if exit_code:
        sys.exit(exit_code)


def ensure_environment() -> None:
    """Create ENVIRONMENT if it is missing, or replace it if its Python is broken or too old."""
    version_check = "import sys; sys.exit(sys.version_info < (3, 15))"
    if not PYTHON.exists() or subprocess.call([PYTHON, "-c", version_check]):
        venv.create(ENVIRONMENT, clear=True, with_pip=True, symlinks=sys.platform != "win32")


def install_requirement(task: str, requirement: str) -> None:
    """Run pip only if pyproject.toml has changed since the last installation for `task`."""
    stamp_path, project = ENVIRONMENT / f"{task}.installed", (ROOT / "pyproject.toml").read_bytes()
    if not stamp_path.exists() or stamp_path.read_bytes() != project:
        print(f"Installing into {ENVIRONMENT} ...", file=sys.stderr, flush=True)
        run_module("pip install --quiet --disable-pip-version-check --editable", requirement)
        stamp_path.write_bytes(project)


def main() -> None:
    if sys.version_info < (3, 15):  # noqa: UP036
        version = sys.version.split()[0]
        sys.exit(f"title-crawler needs Python 3.15 or later, but {sys.executable} is {version}")
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    task, *arguments = sys.argv[1:]
    requirement, commands = TASKS[task]
    ensure_environment()
    install_requirement(task, requirement)
    for command in commands:
        run_module(command, *arguments)


if __name__ == "__main__":
    main()
