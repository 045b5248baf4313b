"""Runs clang-tidy on the project's C++ files in a build folder's compilation database.

A file that passed is checked again only once it, something it includes, its flags or the checks have changed.
"""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def fingerprint(entry: dict[str, str], checker: bytes) -> str:
    """Of the flags and of every file that the compiler reads, wherever the checkout is."""
    command = shlex.split(entry["command"])
    output = command.index("-o")
    del command[output : output + 2]
    rule = subprocess.run([*command, "-M"], cwd=entry["directory"], check=True, capture_output=True, text=True).stdout
    digest = hashlib.sha256(checker + entry["command"].replace(str(ROOT), "").encode())
    for name in shlex.split(rule.replace("\\\n", ""))[1:]:
        digest.update(Path(entry["directory"], name).read_bytes().replace(bytes(ROOT), b""))
    return digest.hexdigest()


def main() -> int:
    program, build = sys.argv[1], Path(sys.argv[2]).resolve()
    passed = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "recmeter", "clang-tidy")
    passed.mkdir(parents=True, exist_ok=True)
    checker = subprocess.check_output([program, "--version"]) + (ROOT / ".clang-tidy").read_bytes()

    def check(entry: dict[str, str]) -> bool:
        stamp = passed / fingerprint(entry, checker)
        if stamp.exists():
            return True
        result = subprocess.run([program, "--quiet", "-p", build, entry["file"]], capture_output=True, text=True)
        if result.returncode == 0:
            stamp.touch()
        else:
            print(result.stdout or result.stderr, flush=True)
        return result.returncode == 0

    database = json.loads((build / "compile_commands.json").read_text())
    # A ".cxx" file is the joined sources of a target, and the ".cc" files in the build folder come from protoc.
    entries = [
        entry
        for entry in database
        if entry["file"].endswith(".cxx")
        or (entry["file"].endswith(".cc") and build not in Path(entry["file"]).parents)
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(check, entries)).count(False)
    print(f"clang-tidy: findings in {failures} of {len(entries)} files")
    return 1 if failures or not entries else 0


if __name__ == "__main__":
    sys.exit(main())
