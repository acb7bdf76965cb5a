"""The code blocks of the manual's pages.

As a program it writes the reference pages' C++ or CUDA, or one guide's, as a source file:

    manual.py LANGUAGE OUTPUT [MISSING_LIBRARY...]
    manual.py guide-LANGUAGE OUTPUT
"""

import re
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = sorted(DOCS.glob("*.md"))
GIVENS = ROOT / "tests/docs/givens.md"

FENCED = re.compile(r"^```(.*)\n((?:.*\n)*?)```$", re.MULTILINE)
INCLUDE = re.compile(r"^#include.*", re.MULTILINE)
# A paragraph of C++ that starts so cannot go in a function.
DEFINITION = re.compile(r"\s*(//.*\n)*(struct|class|template|namespace|__global__)\b")
USES = {"eigen": re.compile(r"Eigen"), "mpi": re.compile(r"\bmpi\b|MPI_")}


class Block(NamedTuple):
    path: Path
    line: int
    language: str
    code: str

    def uses(self, library):
        return bool(USES[library].search(self.code))


def blocks_in(path, start=0, end=sys.maxsize):
    text = path.read_text()
    return [
        Block(path, text.count("\n", 0, found.start(2)) + 1, found[1], found[2])
        for found in FENCED.finditer(text, start, end)
    ]


def examples_of(page, *languages):
    """The page's blocks in order, after those that stand under its name among the givens."""
    section = re.search(rf"(?ms)^## {page.name}$.*?(?=^## |\Z)", GIVENS.read_text())
    givens = blocks_in(GIVENS, *section.span()) if section else []
    return [block for block in givens + blocks_in(page) if block.language in languages]


def paragraphs_of(block):
    """Without includes, and marked so that errors point to the page."""
    line = block.line
    for paragraph in re.split(r"(?<=\n\n)(?=\S)", INCLUDE.sub("", block.code)):
        yield bool(DEFINITION.match(paragraph)), f'#line {line} "{block.path}"\n{paragraph}'
        line += paragraph.count("\n")


def as_namespace(name, blocks):
    """Each block's scope is inside the last one's, so it may use or hide what that declares."""
    definitions, statements = "", ""
    for block in blocks:
        statements += "{\n"
        for is_definition, code in paragraphs_of(block):
            if is_definition:
                definitions += code
            else:
                statements += code
    return f"namespace {name} {{\n{definitions}void run() {{{statements}{'}' * len(blocks)}}}\n}}\n"


def as_program(language, missing):
    if language.startswith("guide-"):  # its blocks are a whole program already
        blocks = examples_of(DOCS / f"{language}.md", language.removeprefix("guide-"))
        return "\n".join(["#undef NDEBUG", *(block.code for block in blocks)])
    pages = {}
    for page in PAGES:
        blocks = [] if page.stem.startswith("guide-") else examples_of(page, language)
        if blocks := [block for block in blocks if not any(map(block.uses, missing))]:
            pages["page_" + re.sub(r"\W", "_", page.stem)] = blocks
    code = "".join(block.code for blocks in pages.values() for block in blocks)
    return "\n".join(
        [
            "#undef NDEBUG",
            "#include <cassert>",
            "#include <axfold/axfold.hpp>",
            *dict.fromkeys(INCLUDE.findall(code)),
            "namespace af = axfold;",
            *(as_namespace(name, blocks) for name, blocks in pages.items()),
            "int main() {",
            *(f"  {name}::run();" for name in pages),
            "}\n",
        ]
    )


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(as_program(sys.argv[1], sys.argv[3:]))
