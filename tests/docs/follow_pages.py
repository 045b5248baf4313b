"""Does what the given pages say, in the current folder, and fails at the first block that is wrong.

- `python` blocks share the names of their page. One whose first line is `# NAME.py` is saved as that file instead.
- `sh` blocks must succeed.
- So must each `$ COMMAND` of a `console` block, unless `$ echo $?` follows it, and it must print the lines below it.
- A `text` block is what the block before it must print.

In any output, `...` stands for any text. A line `<!-- not run: REASON -->` exempts the block below it.
"""

import contextlib
import doctest
import io
import re
import subprocess
import sys
from pathlib import Path

from pages import Block, blocks

_COMMAND = re.compile(
    r"^\$ (?P<command>.+)\n(?P<output>(?:(?!\$ ).*\n)*)(?:\$ echo \$\?\n(?P<status>\d+)\n)?", re.MULTILINE
)


def compare(block: Block, shown: str | None, printed: str) -> None:
    if shown is not None and not doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS):
        sys.exit(f"{block.place} shows\n{shown}but the output is\n{printed}")


def run_shell(block: Block, script: str, status: int = 0) -> str:
    command = ["bash", "-e", "-o", "pipefail", "-c", script]
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if done.returncode != status:
        sys.exit(f"{block.place} exits with {done.returncode}, not {status}:\n{script}\n{done.stdout}")
    return done.stdout


def run_python(block: Block, names: dict[str, object]) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile(block.code, block.place, "exec"), names)
    return printed.getvalue()


def follow(page: Path) -> None:
    names: dict[str, object] = {"__name__": "__main__"}
    for block in blocks(page):
        if not block.runs:
            continue
        if block.language == "python" and (file := re.match(r"# (\w+\.py)\n", block.code)):
            Path(file[1]).write_text(block.code)
        elif block.language == "python":
            compare(block, block.output, run_python(block, names))
        elif block.language == "sh":
            compare(block, block.output, run_shell(block, block.code))
        elif block.language == "console":
            for step in _COMMAND.finditer(block.code):
                compare(block, step["output"], run_shell(block, step["command"], int(step["status"] or 0)))


if __name__ == "__main__":
    for path in sys.argv[1:]:
        follow(Path(path))
