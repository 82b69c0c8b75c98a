"""The installer, from Pythons that cannot run samestep as they are."""

import ensurepip
import glob
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from played import write_tool
from samestep import paths

INSTALL = [paths.WORKFLOW / "scripts" / "install.py", "--no-index", "pip"]


@pytest.fixture
def install_with_old_python(tmp_path):
    """Runs the installer under Python 3.9, with these folders as the only places in which to find another."""
    candidates = [*glob.glob(os.path.expanduser("~/.pyenv/versions/3.9*/bin/python3")), shutil.which("python3.9")]
    works = (x for x in candidates if x and not subprocess.run([x, "-V"], capture_output=True).returncode)
    if not (old := next(works, None)):
        pytest.skip("there is no Python 3.9")

    def run(*folders):
        env = {name: value for name, value in os.environ.items() if name not in ("VIRTUAL_ENV", "CONDA_PREFIX")}
        env |= {"PATH": os.pathsep.join(map(str, folders)), "UV_PYTHON_DOWNLOADS": "never"}
        env |= {"UV_PYTHON_INSTALL_DIR": str(tmp_path / "pythons")}
        return subprocess.run([old, *INSTALL], env=env, cwd=tmp_path, capture_output=True, text=True)

    return run


def test_it_goes_on_from_python_3_9_or_says_how_in_one_line(install_with_old_python, tmp_path):
    alone = install_with_old_python(tmp_path)
    (line,) = alone.stderr.splitlines()
    assert alone.returncode and "no Python >=3.11,<3.14" in line and "brew install python" in line
    assert install_with_old_python(Path(sys.executable).resolve().parent).returncode == 0
    version = subprocess.check_output([tmp_path / ".venv/bin/python", "-V"], text=True)
    assert int(version.split(".")[1]) >= 11


@pytest.mark.parametrize("apt_has_pip", [True, False])
def test_without_ensurepip_it_takes_debians_wheel_or_names_the_package(tmp_path, apt_has_pip):
    (tmp_path / "ensurepip.py").write_text("raise SystemExit('ensurepip is disabled')")  # `-m` looks here first
    (wheel,) = Path(ensurepip.__file__).parent.glob("_bundled/pip-*.whl")
    write_tool(tmp_path / "tools", "apt-get", "touch pip.deb" if apt_has_pip else "exit 100")
    write_tool(tmp_path / "tools", "dpkg-deb", f'cp "{wheel}" "$3"')
    env = os.environ | {"PATH": f"{tmp_path / 'tools'}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run([sys.executable, *INSTALL], env=env, capture_output=True, text=True)
    if apt_has_pip:
        assert not done.returncode and (tmp_path / ".venv" / "bin" / "pip").exists()
    else:
        (line,) = done.stderr.splitlines()
        assert done.returncode and "apt install python3-venv" in line
