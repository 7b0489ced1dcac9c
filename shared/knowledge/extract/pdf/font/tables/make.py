"""Makes the tables in this folder from Adobe's data, as Debian packages it.

Needs the packages aglfn, poppler-data and texlive-fonts-recommended.
"""

import gzip
import json
import re
import struct
import subprocess
from pathlib import Path

HERE = Path(__file__).parent


def packaged(package: str, name: str) -> str:
    """Returns the text of a package's file."""
    paths = subprocess.check_output(["dpkg", "-L", package], text=True).splitlines()
    return Path(next(p for p in paths if p.endswith("/" + name))).read_text("latin-1")


def write(name: str, data: bytes) -> None:
    (HERE / name).write_bytes(gzip.compress(data, mtime=0))


def glyph_names() -> dict[str, str]:
    entries = re.findall(r"^(\w+);([0-9A-F ]+)$", packaged("aglfn", "glyphlist.txt"), re.M)
    return {name: "".join(chr(int(code, 16)) for code in codes.split()) for name, codes in entries}


def metrics(afm: str) -> list[tuple[int, int, str]]:
    """Returns the code, width and name of each glyph of a standard font."""
    found = re.findall(r"^C (-?\d+) ; WX (\d+) ; N (\w+) ;", packaged("texlive-fonts-recommended", afm), re.M)
    return [(int(code), int(width), name) for code, width, name in found]


def encoding(afm: str) -> list[str]:
    names = {code: name for code, _, name in metrics(afm)}
    return [names.get(code, "") for code in range(256)]


def characters(collection: str) -> bytes:
    """Returns the character of each glyph in a collection, as four bytes."""
    cmap = packaged("poppler-data", f"Adobe-{collection}-UCS2")
    found: dict[int, int] = {}

    def first(utf16: str) -> int:
        return ord(bytes.fromhex(utf16).decode("utf-16-be")[0])

    for block in re.findall(r"beginbfchar(.*?)endbfchar", cmap, re.S):
        for cid, text in re.findall(r"<(\w+)>\s*<(\w+)>", block):
            found[int(cid, 16)] = first(text)
    for block in re.findall(r"beginbfrange(.*?)endbfrange", cmap, re.S):
        for low, high, text in re.findall(r"<(\w+)>\s*<(\w+)>\s*<(\w+)>", block):
            for step, cid in enumerate(range(int(low, 16), int(high, 16) + 1)):
                found[cid] = first(text) + step
    return b"".join(struct.pack(">I", found.get(cid, 0)) for cid in range(max(found) + 1))


def main() -> None:
    names = glyph_names()
    fonts = {
        "Helvetica": "phvr8a.afm",
        "Helvetica-Bold": "phvb8a.afm",
        "Times": "ptmr8a.afm",
        "Times-Bold": "ptmb8a.afm",
        "Times-Italic": "ptmri8a.afm",
        "Times-Bold-Italic": "ptmbi8a.afm",
        "Symbol": "psyr.afm",
    }
    latin = {
        "names": names,
        "standard": encoding("ptmr8a.afm"),
        "symbol": encoding("psyr.afm"),
        "widths": {font: {names[name]: width for _, width, name in metrics(afm) if name in names} for font, afm in fonts.items()},
    }
    write("latin.json.gz", json.dumps(latin, ensure_ascii=False).encode())
    for collection in ("Japan1", "GB1", "CNS1", "Korea1"):
        write(f"{collection}.gz", characters(collection))


main()
