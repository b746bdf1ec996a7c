"""Set up a private environment in .venv, then open the dashboard or run the tests.

python3 run.py dashboard [STUDY ...] [--port N]
python3 run.py test [PYTEST ARGUMENTS]
"""

import os
import platform
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
COMMANDS = {"dashboard": (".", ["taskonomy", "dashboard"]), "test": (".[dev]", ["pytest"])}


def install(name: str, requirement: str) -> None:
    """Only when the project's requirements have changed since the last time."""
    requested = (ROOT / "pyproject.toml").read_bytes()
    installed = ENVIRONMENT / f"installed-for-{name}"
    if installed.exists() and installed.read_bytes() == requested:
        return
    print(f"Installing into {ENVIRONMENT}; this takes a minute or two, once.", flush=True)
    if not PROGRAMS.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    pip = [PROGRAMS / "python", "-m", "pip", "install", "--quiet"]
    if subprocess.call([*pip, "--editable", requirement], cwd=ROOT):
        sys.exit("The installation failed; pip's message above says why.")
    installed.write_bytes(requested)


def main() -> int:
    name, *arguments = sys.argv[1:] or [""]
    if name not in COMMANDS:
        sys.exit(__doc__)
    if sys.version_info < (3, 15):  # noqa: UP036 - said before an environment is made that pip would refuse
        sys.exit(f"This needs Python 3.15 or later, and {sys.executable} is {platform.python_version()}.")
    requirement, (program, *fixed) = COMMANDS[name]
    install(name, requirement)
    try:
        return subprocess.call([PROGRAMS / program, *fixed, *arguments], cwd=ROOT if name == "test" else None)
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
