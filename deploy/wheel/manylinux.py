"""Makes a wheel that was built with conda-forge's libraries into a manylinux wheel that holds them.

auditwheel copies libraries into a wheel, except for libstdc++, which it expects of the system. conda-forge's libraries
need a newer one than manylinux_2_28 has, and a trainer's process has loaded the system's already. So this gives
conda-forge's libstdc++ a name and symbol versions of its own. Both then live in one process without meeting, and
auditwheel treats it like any other library.
"""

import io
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from elftools.elf.elffile import ELFFile

# Each keeps its length, so that nothing in a file moves. The loader compares a version's hash only with that of its
# definition, so the hashes may stay.
_PRIVATE_NAMES = {b"libstdc++.so": b"librecm++.so", b"GLIBCXX_": b"RECMCXX_", b"CXXABI_": b"RECABI_"}

# The loader shares a symbol of binding GNU_UNIQUE (10) across a process whatever its version, and then two libstdc++
# confuse their locales' facets. This table makes the binding in a symbol's st_info GLOBAL (1).
_WITHOUT_UNIQUE = bytes(0x10 | info & 0xF if info >> 4 == 10 else info for info in range(256))
_INFO_OFFSET = 4

# Of those that manylinux promises, these are in the prefix too.
_FROM_THE_SYSTEM = {"libgcc_s.so.1", "libz.so.1"}

_NOTICE = """\
The programs in recmeter/bin and the libraries in recmeter.libs hold code of the packages that have a folder here.

The libraries are conda-forge's builds, changed by deploy/wheel/manylinux.py of recmeter's source: it renames them and
the symbol versions of libstdc++, makes unique symbols global, and removes the folder that they were installed in.
"""


def bundle(wheel: Path, prefix: Path, licences: list[Path], output: Path) -> str:
    """Returns the name of the new wheel in `output`. `licences` are folders of what to ship beside the libraries."""
    with tempfile.TemporaryDirectory() as scratch:
        libraries, repaired = Path(scratch, "lib"), Path(scratch, "repaired")
        libraries.mkdir()
        edited = Path(scratch, wheel.name)
        with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(edited, "w") as target:
            for entry in source.infolist():
                content = source.read(entry)
                if content.startswith(b"\x7fELF"):
                    _collect_libraries(content, prefix, libraries)
                    content = _detached(content, prefix)
                target.writestr(entry, content, zipfile.ZIP_STORED)
            (record,) = (Path(name) for name in source.namelist() if name.endswith(".dist-info/RECORD"))
            shipped = record.with_name("licenses")
            target.writestr(f"{shipped}/NOTICE", _NOTICE)
            for folder in licences:
                for file in sorted(filter(Path.is_file, folder.rglob("*"))):
                    target.writestr(str(shipped / file.relative_to(folder)), file.read_bytes())
        # It also writes RECORD anew.
        repair = ["repair", f"--plat=manylinux_2_28_{os.uname().machine}", "--only-plat", f"--ldpaths={libraries}"]
        subprocess.run([sys.executable, "-m", "auditwheel", *repair, "--wheel-dir", repaired, edited], check=True)
        (result,) = repaired.iterdir()
        (output / result.name).write_bytes(result.read_bytes())
        return result.name


def _collect_libraries(content: bytes, prefix: Path, folder: Path) -> None:
    """Puts what an ELF file needs of the prefix into `folder`, directly or not."""
    for tag in ELFFile(io.BytesIO(content)).get_section_by_name(".dynamic").iter_tags("DT_NEEDED"):
        source = prefix / "lib" / tag.needed
        copy = folder / _renamed(b"\0" + tag.needed.encode())[1:].decode()
        if source.exists() and not copy.exists() and tag.needed not in _FROM_THE_SYSTEM:
            subprocess.run([prefix / f"bin/{os.uname().machine}-conda-linux-gnu-strip", "-o", copy, source], check=True)
            library = copy.read_bytes()
            copy.write_bytes(_detached(library, prefix))
            _collect_libraries(library, prefix, folder)


def _renamed(strings: bytes) -> bytes:
    for name, private in _PRIVATE_NAMES.items():
        strings = strings.replace(b"\0" + name, b"\0" + private)
    return strings


def _detached(content: bytes, prefix: Path) -> bytes:
    """An ELF file that uses the private libstdc++ and looks for nothing in the prefix."""
    # OpenSSL would load its configuration and modules from there, and on another machine anybody may own that path.
    folder = os.fsencode(prefix)
    edited = bytearray(content.replace(folder, b"/nonexistent".ljust(len(folder), b"/")))
    elf = ELFFile(io.BytesIO(content))
    strings, symbols = (elf.get_section_by_name(name).header for name in (".dynstr", ".dynsym"))
    names = slice(strings.sh_offset, strings.sh_offset + strings.sh_size)
    edited[names] = _renamed(bytes(edited[names]))
    infos = slice(symbols.sh_offset + _INFO_OFFSET, symbols.sh_offset + symbols.sh_size, symbols.sh_entsize)
    edited[infos] = edited[infos].translate(_WITHOUT_UNIQUE)
    return bytes(edited)
