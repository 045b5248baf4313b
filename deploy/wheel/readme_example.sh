#!/usr/bin/env bash
# Installs the requirement $1 into a new environment, ./env, and runs the Python example of the README $2 there.
set -euo pipefail

python3 -m venv env
env/bin/pip install --disable-pip-version-check "$1"
awk '/^```/ { if (inside) exit; inside = /python/; next } inside' "$2" >readme.py
env -u RECMETER_SERVER -u RECMETER_BIN_DIR env/bin/python readme.py | grep '^0\.75 '
