"""Who can read the data folder, and what its databases ask of the file system."""

import contextlib
import os
import shutil
import sqlite3
import stat

import pytest
from raw_calls import Raw, RawWriter, batch, eventually

from support.daemon import ROOT, Daemon

RELEASED = ROOT / "tests" / "catalogue" / "format_v1"


@pytest.fixture(autouse=True)
def generous_umask():
    before = os.umask(0)
    yield
    os.umask(before)


@contextlib.contextmanager
def recording(folder):
    """A daemon that has written a run and a point of its history."""
    with Daemon("--data-dir", str(folder), "--history-interval-ms", "10") as daemon, Raw(daemon.address) as raw:
        raw.open("new")
        writer = RawWriter(raw, "new")
        writer.settle(batch(1))
        writer.close()
        eventually(lambda: raw.call("GetHistory", run="new").points)
        yield daemon


def open_to_others(folder):
    return {path.name for path in (folder, *folder.iterdir()) if path.stat().st_mode & 0o077}


def earlier_folder(tmp_path):
    folder = shutil.copytree(RELEASED, tmp_path / "data")
    (folder / "catalogue.db-journal").touch()
    for path in (folder, *folder.iterdir()):
        path.chmod(0o775 if path.is_dir() else 0o664)
    return folder


def test_new_folder_is_private(tmp_path):
    with recording(tmp_path / "data"):
        assert open_to_others(tmp_path / "data") == set()


def test_folder_of_an_earlier_release_becomes_private(tmp_path):
    folder = earlier_folder(tmp_path)
    with recording(folder) as daemon:
        assert open_to_others(folder) == set()
        assert "warning" not in daemon.log()


def test_folder_with_other_uses_keeps_its_mode(tmp_path):
    folder = earlier_folder(tmp_path)
    (folder / "notes.txt").touch()
    with recording(folder):
        assert open_to_others(folder) == {"data", "notes.txt"}


def test_empty_folder_that_all_may_use_keeps_its_mode(tmp_path):
    tmp_path.chmod(0o1777)
    with recording(tmp_path):
        assert open_to_others(tmp_path) == {tmp_path.name}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_volume_of_another_owner_keeps_its_mode(tmp_path):
    folder = earlier_folder(tmp_path)
    os.chown(folder, 12345, os.getegid())
    folder.chmod(0o2775)
    with recording(folder) as daemon:
        assert stat.S_IMODE(folder.stat().st_mode) == 0o2775
        assert open_to_others(folder) == {"data"}
        assert "warning" not in daemon.log()


def test_history_needs_no_shared_memory_and_can_be_read_meanwhile(tmp_path):
    with recording(tmp_path), contextlib.closing(sqlite3.connect(tmp_path / "history.sqlite", 60)) as database:
        assert database.execute("SELECT row_count FROM points").fetchall() == [(4,)]
        assert not list(tmp_path.glob("*-shm"))


def test_history_with_an_unmerged_wal_opens_whole_without_shared_memory(tmp_path):
    live, crashed = tmp_path / "live", tmp_path / "crashed"
    with recording(live):
        pass
    with contextlib.closing(sqlite3.connect(live / "history.sqlite", isolation_level=None)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute(
            "INSERT INTO points SELECT run_id, 2, sequence, attempt, 7, row_count, time_ns, snapshot, "
            "detail, bytes, sums, parts FROM points"
        )
        shutil.copytree(live, crashed, ignore=shutil.ignore_patterns("*-shm"))
    assert (crashed / "history.sqlite-wal").stat().st_size > 0
    (crashed / "history.sqlite-shm").mkdir()  # So it cannot be mapped.
    with Daemon("--data-dir", str(crashed)) as daemon, Raw(daemon.address) as raw:
        assert [point.step for point in raw.call("GetHistory", run="new").points] == [0, 7]
        assert not (crashed / "history.sqlite-wal").exists()
