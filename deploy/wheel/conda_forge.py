"""Installs pinned packages from conda-forge into the user's cache folder, without root."""

import asyncio
import fcntl
import hashlib
import os
import shutil
import tempfile
from pathlib import Path

import rattler

from pins import CONSTRAINTS, Pins
from terminal import say


class Unavailable(SystemExit):
    """Ends the build with its message, and no traceback."""


def licences(prefix: Path) -> Path:
    """Has a folder for each shipped package of an environment."""
    return prefix / "shipped-licences"


def environment(pins: Pins) -> Path:
    """Returns a prefix that has the packages. Only the first call downloads, and calls may run side by side."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "recmeter").resolve()
    try:
        cache.mkdir(parents=True, exist_ok=True)
        lock = (cache / f"{pins.name}.lock").open("w")
    except OSError as error:
        raise Unavailable(
            f"recmeter: cannot keep {pins.contents} in {cache}: {error.strerror}\n"
            "Set XDG_CACHE_HOME to a folder that you may write to and that has 2 GB free."
        ) from error
    digest = hashlib.sha256(repr((pins, CONSTRAINTS, os.uname().machine)).encode()).hexdigest()
    prefix = cache / f"{pins.name}-{digest[:12]}"
    complete = prefix / "complete"
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if complete.exists():
            say(f"using {pins.contents} from {prefix}")
            return prefix
        say(f"downloading {pins.contents} from conda-forge into {prefix}")
        shutil.rmtree(prefix, ignore_errors=True)
        try:
            with tempfile.TemporaryDirectory(dir=cache) as downloads:
                asyncio.run(_install(pins, prefix, Path(downloads)))
        except Exception as error:  # The exceptions of rattler have no base class of their own.
            raise Unavailable(
                f"recmeter: cannot get {pins.contents} from conda-forge: {error}\n"
                "Set RECMETER_CONDA_CHANNEL to the URL of a mirror, or install a wheel that was built elsewhere."
            ) from error
        complete.touch()
    return prefix


async def _install(pins: Pins, prefix: Path, downloads: Path) -> None:
    tools, shipped = (
        [rattler.MatchSpec(spec.format(platform=rattler.Subdir.current())) for spec in specs]
        for specs in (pins.tools, pins.shipped)
    )
    client = rattler.Client.default_client()
    channels = [os.environ.get("RECMETER_CONDA_CHANNEL") or "conda-forge"]
    gateway = rattler.Gateway(cache_dir=downloads / "index", client=client)
    records = await rattler.solve(
        channels,
        [*tools, *shipped],
        gateway=gateway,
        virtual_packages=rattler.VirtualPackage.detect(),
        constraints=CONSTRAINTS,
    )
    for spec in map(rattler.MatchSpec, pins.files):
        builds = await gateway.query(channels, ["noarch"], [spec], recursive=False)
        if not (matching := [build for source in builds for build in source if spec.matches(build)]):
            raise LookupError(f"it has no {spec}")
        records.append(matching[0])
    await rattler.install(records, prefix, cache_dir=downloads, show_progress=False, client=client)
    unpacked = {
        each.name.normalized: downloads / f"{each.name.normalized}-{each.version}-{each.build}" for each in records
    }
    for record in records:
        if not any(spec.matches(record) for spec in shipped):
            continue
        package = unpacked[record.name.normalized]
        folder = licences(prefix) / package.name
        folder.mkdir(parents=True)
        (folder / "NOTICE").write_text(
            f"Licence: {record.license}\n"
            f"From conda-forge's package {record.file_name}, whose info/recipe names the source and has its patches.\n"
        )
        sources = [package / "info/licenses", package / "share/licenses"]
        if record.name.normalized == "libstdcxx":  # It has the exception to the GPL 3, but not the GPL 3.
            sources.append(unpacked["patchelf"] / "info/licenses")
        for source in filter(Path.exists, sources):
            shutil.copytree(source, folder, dirs_exist_ok=True)
