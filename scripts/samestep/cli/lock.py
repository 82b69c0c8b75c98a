"""`samestep lock`: resolves environment specs again."""

from pathlib import Path
from typing import Annotated

import typer

from samestep import paths
from samestep.errors import CellError, UserError, unknown
from samestep.files import write_atomically
from samestep.plan.environments import SPEC, lock_path, read_spec
from samestep.terms import PLATFORMS


def lock(
    names: Annotated[list[str] | None, typer.Argument(help="Environments, or folders that hold a spec.yaml.")] = None,
    platform: Annotated[str | None, typer.Option(help="Lock for this platform only.")] = None,
) -> None:
    """Refresh the locks of these environments, or of all."""
    from samestep.hardware.lock import hold_machine
    from samestep.prepare.environments import solve

    packaged = {path.parent.name: path.parent for path in sorted(paths.ENVIRONMENTS.glob(f"*/{SPEC}"))}
    for name in names or ():
        if name not in packaged and not Path(name, SPEC).is_file():
            raise UserError(unknown("environment", name, packaged))
    if platform not in (None, *PLATFORMS):
        raise UserError(unknown("platform", platform, PLATFORMS))
    failures = 0
    for folder in (packaged.get(name, Path(name)) for name in names or packaged):
        spec = read_spec(folder)
        for target in (target for target in spec.platforms if platform in (None, target)):
            requirements = spec.requirements(target)
            try:
                with hold_machine(f"locking {folder.name}", alone=False):  # `samestep clean` waits for this
                    solved = solve(requirements, target, paths.LOGS / f"lock-{folder.name}.log")
            except CellError as error:
                failures += 1
                print(f"{folder.name} {target}: lock unchanged: {error.reason}")
            else:
                write_atomically(lock_path(folder, target), solved.text(requirements))
                print(f"{folder.name} {target}: {len(solved.conda)} conda packages, {len(solved.pypi)} wheels")
    raise typer.Exit(bool(failures))
