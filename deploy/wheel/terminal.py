"""Messages for the person who waits for the build."""

import sys


def say(message: str) -> None:
    """pip hides what a backend prints unless it fails or is given -v, so this prefers the terminal."""
    try:
        with open("/dev/tty", "w") as terminal:
            print(f"\nrecmeter: {message}", file=terminal)  # pip's spinner leaves its line open.
    except OSError:
        print(f"recmeter: {message}", file=sys.stderr, flush=True)
