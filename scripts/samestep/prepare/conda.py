"""conda-forge packages, through py-rattler."""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import rattler
from rattler.networking import AuthenticationMiddleware, RetryMiddleware

from samestep import paths
from samestep.prepare.commands import trouble
from samestep.terms import Platform

# The oldest systems that locks support.
_LINUX = {"__unix": "0", "__linux": "4.18", "__glibc": "2.28"}
_SYSTEMS = {"linux-64": _LINUX, "linux-aarch64": _LINUX, "osx-arm64": {"__unix": "0", "__osx": "14.0"}}


def _channel() -> rattler.Channel:
    return rattler.Channel(os.environ.get("SAMESTEP_CONDA_CHANNEL") or "conda-forge")


def _client() -> rattler.Client:
    """A client that retries, and logs in to a mirror with what `.netrc` or conda's credentials file holds."""
    return rattler.Client([RetryMiddleware(3), AuthenticationMiddleware()])


async def _solve(
    specs: Sequence[str], platform: Platform, system: list[rattler.GenericVirtualPackage], preferred: Sequence[str]
) -> list[rattler.RepoDataRecord]:
    gateway = rattler.Gateway(cache_dir=paths.cache() / "downloads" / "repodata", client=_client())
    platforms: list[Any] = [platform, "noarch"]
    files = {line.split()[0].partition("/")[2] for line in preferred}
    names = sorted({file.rsplit("-", 2)[0] for file in files})
    known = await gateway.query([_channel()], platforms, names, recursive=False) if names else []
    locked = [record for records in known for record in records if record.file_name in files]
    return await rattler.solve(
        [_channel()], specs, gateway, platforms=platforms, locked_packages=locked, virtual_packages=system
    )


def solve(specs: Sequence[str], platform: Platform, preferred: Sequence[str] = ()) -> tuple[str, ...]:
    """Gives the lock lines for these specs. The packages in the `preferred` lines stay wherever they can."""
    if not specs:
        return ()
    system = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
        for name, version in _SYSTEMS[platform].items()
    ]
    try:
        records = asyncio.run(_solve(specs, platform, system, preferred))
    except Exception as error:  # rattler's exceptions share no base class
        raise trouble("resolving conda packages", f"error: {' '.join(str(error).split())}") from None
    return tuple(
        f"{record.subdir}/{record.file_name} {(record.sha256 or b'').hex()}"
        + (" python" if record.noarch.python else "")
        for record in sorted(records, key=lambda record: record.name.normalized)
    )


def _record(line: str, channel: str) -> rattler.RepoDataRecord:
    location, sha256, *noarch = line.split()
    subdir, file_name = location.split("/")
    name, version, build = file_name.removesuffix(".conda").removesuffix(".tar.bz2").rsplit("-", 2)
    package = rattler.PackageRecord(
        name,
        version,
        rattler.BuildString(build),
        0,
        subdir,
        noarch="python" if noarch else None,
        sha256=bytes.fromhex(sha256),
    )
    return rattler.RepoDataRecord(package, file_name, f"{channel}/{location}", channel)


def install(lines: Sequence[str], prefix: Path) -> None:
    """Installs locked packages; rattler checks each download against its hash."""
    channel = _channel().base_url.rstrip("/")
    try:
        records = [_record(line, channel) for line in lines]
        downloads = paths.cache() / "downloads" / "conda"
        asyncio.run(
            rattler.install(
                records, prefix, downloads, execute_link_scripts=False, show_progress=False, client=_client()
            )
        )
    except Exception as error:  # rattler's exceptions share no base class
        raise trouble("installing conda packages", f"error: {' '.join(str(error).split())}") from None
