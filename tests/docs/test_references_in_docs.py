"""What the manual names exists, and what the product offers is named in the manual."""

import functools
import json
import re
import subprocess

import pytest
from pages import MANUAL, blocks, prose

import recmeter
from support.daemon import BIN_DIR, ROOT

SOURCE_FOLDERS = ("client", "cmake", "deploy", "examples", "gpu", "metrics", "proto", "server", "tests")


@functools.cache
def output(program, *arguments):
    return subprocess.run([BIN_DIR / program, *arguments], capture_output=True, text=True, check=True).stdout


def commands():
    return re.findall(
        r"^  (\w+) ", output("recmeter", "--help").partition("Subcommands:")[2].partition("\n\n")[0], re.M
    )


def flags(text):
    return set(re.findall(r"(?<![\w-])--[a-z][\w-]*", text))


def resolves(folder, link):
    path, _, anchor = link.partition("#")
    if not (target := folder / path).exists():
        return False
    headings = re.findall(r"^#+ (.+)", prose(target), re.M) if anchor else []
    return not anchor or anchor in {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*MANUAL, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_resolve(page):
    links = [page.name + link if link[0] == "#" else link for link in re.findall(r"\]\((\S+?)\)", prose(page))]
    assert [link for link in links if "://" not in link and not resolves(page.parent, link)] == []


def test_the_source_names_only_pages_that_exist():
    files = [ROOT / "dev", *(file for folder in SOURCE_FOLDERS for file in (ROOT / folder).rglob("*"))]
    mentions = [
        (str(file), mention.decode())
        for file in files
        if file.is_file() and file.suffix != ".pyc"
        for mention in re.findall(rb"(?<![\w/])docs/[\w-]+\.\w+(?:#[\w-]+)?", file.read_bytes())
    ]
    assert mentions
    assert [(file, mention) for file, mention in mentions if not resolves(ROOT, mention)] == []


def test_the_readme_links_every_page():
    readme, *pages = MANUAL
    assert [page.name for page in pages if f"(docs/{page.name})" not in prose(readme)] == []


def test_commands_have_the_flags_that_pages_give_them():
    unknown, checked = [], 0
    for page in MANUAL:
        scripts = [block.code for block in blocks(page) if block.language in ("sh", "console")]
        text = "\n".join(scripts + re.findall(r"`([^`]+)`", prose(page))).replace("\\\n", " ")
        for command, rest in re.findall(r"^(?:\$ )?(recmeterd|recmeter [a-z]+)( [^|;&#\n]*)", text, re.M):
            unknown += [(page.name, command, flag) for flag in flags(rest) - flags(output(*command.split(), "--help"))]
            checked += len(flags(rest))
    assert checked
    assert unknown == []


def test_every_command_metric_and_python_name_is_in_the_manual():
    metrics = json.loads(output("recmeter", "metrics", "--json"))["metrics"]
    names = [f"recmeter {command}" for command in commands()] + recmeter.__all__
    names += [name for metric in metrics for name in (metric["name"], *metric["selected_by"])]
    names += [name for kind in (recmeter.Run, recmeter.Client) for name in vars(kind) if not name.startswith("_")]
    manual = "".join(page.read_text() for page in MANUAL)
    assert "recmeter eval" in names
    assert [name for name in names if not re.search(rf"[`.]{name}\b", manual)] == []
