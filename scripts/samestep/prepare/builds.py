"""Turns a program into a command line: its environment and its build, each an entry of the user cache."""

import os
import re
from pathlib import Path

from samestep import paths
from samestep.credentials import without_secrets
from samestep.errors import CellError
from samestep.files import digest
from samestep.hardware import nvidia
from samestep.hardware.host import processor_key
from samestep.plan.cells import Program
from samestep.plan.programs import TOOLKIT_PATHS, brings_cuda, unmet_needs
from samestep.prepare import cache, cargo
from samestep.prepare.commands import run_logged
from samestep.prepare.environments import ensure_environment
from samestep.prepare.moves import read_moves
from samestep.prepare.sizes import announce
from samestep.prepare.system import real_folders
from samestep.schema import Frozen
from samestep.sources.git import without_redirection

# What would lead a build to the caller's CUDA toolkit.
_OTHER_TOOLKIT = (*TOOLKIT_PATHS, "CUDA_ROOT", "CUDA_TOOLKIT_ROOT_DIR", "CUDNN_LIB", "CUDARC_CUDA_VERSION", "NVCC")


class Installed(Frozen):
    """Where a program's parts lie on this host."""

    places: dict[str, str]  # what the placeholders of a manifest stand for
    search_path: str
    moved: tuple[str, ...] = ()  # what else differs from the lock, for another version of the framework
    card: nvidia.Card | None = None
    driver_folders: tuple[str, ...] = ()

    def expand(self, text: str) -> str:
        return re.sub(r"\{(\w+)\}", lambda found: self.places.get(found[1], found[0]), text)


def _existing_project(program: Program) -> Path | None:
    existing = program.environment.existing if program.environment else None
    return existing if existing and existing.is_dir() else None


def _card(program: Program) -> nvidia.Card | None:
    """The NVIDIA card of the host that installs, which on a cluster is not the one that planned."""
    return nvidia.chosen_card() if program.device == "cuda" else None


def _target(program: Program) -> dict[str, str]:
    """Tells a CUDA build which card to compile for, where it would otherwise take nvidia-smi's first."""
    if program.device != "cuda":
        return {}
    card = _card(program)
    code = f"{card.capability * 10:.0f}" if card and card.capability else os.environ.get("CUDA_COMPUTE_CAP")
    return {"CUDA_COMPUTE_CAP": code} if code else {}


def build_folder(program: Program) -> Path | None:
    """Variants that differ only in how they run share one build. Builds are for this host's processor and card."""
    if not (build := program.setup.build) or _existing_project(program):
        return None
    environment = program.environment and program.environment.key
    source = program.source and (program.source.version, program.source.digest)
    target = [processor_key(), *_target(program).values(), *sorted(program.build_variables.items())]
    key = digest(program.code, build.model_dump(), environment, source, program.debug, *target)
    return cache.entry("builds", f"{program.folder.name}-{key}")


def install(program: Program, log: Path) -> Installed:
    """Builds what the cache lacks."""
    card = _card(program)
    if card and (lack := unmet_needs(program.setup, program.environment, card.driver, card.capability)):
        raise CellError("unavailable", f"it needs {lack}")
    places = {"dir": str(program.folder), "kit": str(paths.KITS / program.setup.kit), "python": "python3"}
    search_path = [os.environ.get("PATH", os.defpath)]
    if program.environment:
        announce(program.environment)
        prefix, python = ensure_environment(program.environment, log)
        places |= {"env": str(prefix), "python": str(python)}
        search_path[:0] = [str(prefix / "bin"), *real_folders(program.environment)]
    driver_folders = nvidia.driver_folders() if program.device == "cuda" else []
    folder = build_folder(program)
    if built := folder or _existing_project(program):
        places["build"] = str(built)
    installed = Installed(
        places=places,
        search_path=os.pathsep.join([*search_path, *driver_folders]),  # WSL's nvidia-smi lies beside the driver
        card=card,
        driver_folders=tuple(driver_folders),
    )
    if folder:
        cache.ensure(folder, lambda _: _build(program, installed, folder, log))
    if not program.source:
        return installed
    moved = [move for name in ("env", "build") if name in places for move in read_moves(Path(places[name]))]
    return installed.model_copy(update={"moved": tuple(moved)})


def _build(program: Program, installed: Installed, folder: Path, log: Path) -> None:
    build = program.setup.build
    assert build
    env = without_redirection(without_secrets(os.environ))
    if brings_cuda(program.device, program.environment):
        env = {name: value for name, value in env.items() if name not in _OTHER_TOOLKIT}
        env |= {"LD_LIBRARY_PATH": os.pathsep.join(installed.driver_folders)} if installed.driver_folders else {}
    variables = {name: installed.expand(value) for name, value in build.variables.items()}
    env |= {"PATH": installed.search_path} | _target(program) | variables | program.build_variables
    if build.cargo:
        cargo.build(program, folder, env, log)
    if build.command:
        command = [installed.expand(word) for word in (*build.command, *(build.debug if program.debug else ()))]
        run_logged("building", command, log, env=env, cwd=folder, known=build.unavailable)
