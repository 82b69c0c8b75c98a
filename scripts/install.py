"""Installs samestep into .venv, even from a Python that is too old, as Apple's is, or has no pip, as Ubuntu's.

Usage: python3 scripts/install.py [WHAT PIP SHOULD INSTALL...], by default this clone.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

CLONE = Path(__file__).resolve().parent.parent
VENV = Path(".venv")
# Under a later Python, `ruptures` and `immutables` have no wheels, and need a compiler.
OLDEST, TOO_NEW = (3, 11), (3, 14)
WANTED = ">={}.{},<{}.{}".format(*OLDEST, *TOO_NEW)


class StepFailed(Exception):
    """Holds the last line that the step printed."""


def step(*command: object, folder: Path = Path()) -> None:
    try:
        done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True, check=False)
    except OSError as error:
        raise StepFailed(error) from None
    if done.returncode:
        raise StepFailed(f"{command[0]} failed\n{done.stdout}\n{done.stderr}".strip().splitlines()[-1].strip())


def add_debians_pip(python: Path) -> None:
    """Installs the wheel that Debian and Ubuntu keep in a package of its own. Fetching it needs no root."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        step("apt-get", "download", "python3-pip-whl", folder=scratch)
        step("dpkg-deb", "--extract", *scratch.glob("*.deb"), scratch)
        (wheel,) = scratch.rglob("pip-*.whl")
        step(python, wheel / "pip", "install", "--no-index", wheel)


def make_venv_from_this_python(folder: Path) -> None:
    python = folder / "bin" / "python"
    try:
        step(sys.executable, "-m", "venv", "--without-pip", folder)
    except StepFailed as error:
        sys.exit(f"samestep: cannot create {folder}: {error}")
    try:
        step(python, "-m", "ensurepip", "--default-pip")
    except StepFailed:
        try:
            add_debians_pip(python)
        except StepFailed:
            sys.exit("samestep: this Python has no pip; run `sudo apt update && sudo apt install python3-venv` first")


def make_venv_from_another_python() -> None:
    print(f"samestep needs Python {WANTED}, so uv will find or download one.", flush=True)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        make_venv_from_this_python(scratch)
        try:
            step(scratch / "bin" / "python", "-m", "pip", "install", "uv")
            step(scratch / "bin" / "uv", "venv", "--seed", "--allow-existing", f"--python={WANTED}", VENV)
        except StepFailed as error:
            sys.exit(
                f"samestep: no Python {WANTED} could be had ({error}); install one, as with "
                "`brew install python@3.13` or `sudo apt install python3.11-venv`, and run this again"
            )


def main() -> None:
    if OLDEST <= sys.version_info < TOO_NEW:
        make_venv_from_this_python(VENV)
    else:
        make_venv_from_another_python()
    install = [f"{VENV}/bin/python", "-m", "pip", "install", "-q", *(sys.argv[1:] or [str(CLONE)])]
    sys.exit(subprocess.run(install, check=False).returncode)  # if it fails, pip has said why


if __name__ == "__main__":
    main()
