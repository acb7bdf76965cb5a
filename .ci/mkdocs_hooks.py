"""Adds to the site what lies outside docs/, so that the same links work there and in a checkout."""

import os
import re
from pathlib import Path

import griffe
from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parent.parent
DOCS = ROOT / "docs"
TOP = {
    "README.md": "index.md",
    "CONTRIBUTING.md": "contributing.md",
    "CHANGELOG.md": "changelog.md",
}
LINK = re.compile(r"(?<=\]\()[\w./-]+(?=[)#])")
API = """# Python API

The examples follow `import axfold as af` and `import numpy as np`.

::: axfold
::: axfold.mpi
"""


class FenceExamples(griffe.Extension):
    def on_object(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = re.sub(
                r"(?ms)^>>>.*", r"```pycon\n\g<0>\n```", obj.docstring.value
            )


def on_files(files, config):
    texts = {"api.md": API}

    def relink(link, source, uri):
        """A link that leads nowhere is left for MkDocs to report."""
        target = (source.parent / link).resolve()
        if not target.exists():
            return link
        name = target.relative_to(ROOT).as_posix()
        if target.is_relative_to(DOCS):
            page = target.relative_to(DOCS)
        elif not (page := TOP.get(name)):
            page = f"source/{name.lstrip('.')}.md"
            text = target.read_text() if target.is_file() else "\n".join(sorted(os.listdir(target)))
            texts[page] = f"# {name}\n\n````{target.suffix[1:]}\n{text}\n````\n"
        return os.path.relpath(page, Path(uri).parent)

    sources = {page.src_uri: DOCS / page.src_uri for page in files.documentation_pages()}
    for uri, source in (sources | {uri: ROOT / name for name, uri in TOP.items()}).items():
        texts[uri] = LINK.sub(lambda m, s=source, u=uri: relink(m[0], s, u), source.read_text())
    for uri, text in texts.items():
        if uri in sources:
            files.src_uris[uri].content_string = text
        else:
            files.append(File.generated(config, uri, content=text))
