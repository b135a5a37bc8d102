"""What MkDocs needs beyond the pages in docs/: the README, the files that pages link to, and the Python reference.

Links are written for the repository, so that they work on a forge. Here they are rewritten for the site.
"""

import inspect
import posixpath
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any, get_origin, get_type_hints

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

import seqarena
import seqarena.nn
from seqarena.study.options import flag_of

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
PAGES_IN_ROOT = {"index.md": ROOT / "README.md", "changelog.md": ROOT / "CHANGELOG.md"}
LINK = re.compile(r"(?<=\]\()(?!https?:)[^)#\s]+")
REFERENCE = "<!-- reference -->"
METHODS = ("advance", "forward", "step", "with_penalty")
LONGEST_LINE = 100


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for name, source in PAGES_IN_ROOT.items():
        files.append(File.generated(config, name, abs_src_path=str(source)))
    pages = [*PAGES_IN_ROOT.values(), *DOCS.rglob("*.md")]
    linked = {(page.parent / link).resolve() for page in pages for link in LINK.findall(page.read_text("utf-8"))}
    for path in sorted(linked - set(pages)):
        if path.is_file() and not path.is_relative_to(DOCS):
            listing = f"# {path.relative_to(ROOT).as_posix()}\n\n````\n{path.read_text('utf-8')}````\n"
            files.append(File.generated(config, in_site(path), content=listing, inclusion=InclusionLevel.NOT_IN_NAV))
    return files


def on_page_markdown(markdown: str, page: Page, **_: Any) -> str:
    source = PAGES_IN_ROOT.get(page.file.src_uri, DOCS / page.file.src_uri)
    if not source.exists():  # a listing
        return markdown
    folder = posixpath.dirname(page.file.src_uri) or "."
    markdown = LINK.sub(lambda link: posixpath.relpath(in_site((source.parent / link[0]).resolve()), folder), markdown)
    start, marker, _ = markdown.partition(REFERENCE)
    return start + "\n\n".join(reference()) if marker else markdown


def in_site(path: Path) -> str:
    """A file outside docs/ that is no page, such as an example, gets a page that lists it."""
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS).as_posix()
    names = {source: name for name, source in PAGES_IN_ROOT.items()}
    return names.get(path, f"files/{path.relative_to(ROOT).as_posix()}.md")


def reference() -> Iterator[str]:
    """From the live objects, since some signatures and names exist only at run time."""
    # `eval` and `list` are public, but are kept out of `__all__`.
    for module in (seqarena, seqarena.nn, seqarena.nn.functional):
        names = [*module.__all__, *(("eval", "list") if module is seqarena else ())]
        yield f"## {module.__name__}"
        members = {name: member for name in names if callable(member := getattr(module, name))}
        for name in sorted(members, key=lambda name: (inspect.isclass(members[name]), name.lower())):
            yield f"### {name}"
            yield from described(f"{module.__name__}.{name}", members[name])


def described(name: str, member: Any) -> Iterator[str]:
    if inspect.isclass(member) and issubclass(member, BaseException):
        yield f"```python\nclass {name}({member.__base__.__name__})\n```"
    else:
        yield signature(name, member)
    yield inspect.cleandoc(member.__doc__ or "")  # not getdoc, which would give a layer nn.Module's
    if inspect.isfunction(member):
        yield arguments(member)
    for method in METHODS if inspect.isclass(member) else ():
        if (function := getattr(member, method, None)) and (method != "advance" or inspect.isabstract(member)):
            yield signature(f"{member.__name__}.{method}", function)
            yield inspect.cleandoc(function.__doc__ or "")


def signature(name: str, member: Any) -> str:
    """With a line for each parameter if it is long. The types of a command's options are left to `arguments`."""
    found, parts = inspect.signature(member), []
    is_command = any(flag_of(parameter.annotation) for parameter in found.parameters.values())
    for parameter in found.parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and not any(part.startswith("*") for part in parts):
            parts.append("*")
        if parameter.name != "self":
            annotation = parameter.empty if is_command else bare(parameter.annotation)
            parts.append(unqualified(str(parameter.replace(annotation=annotation))))
    has_result = found.return_annotation is not found.empty and not inspect.isclass(member)
    result = f" -> {type_name(found.return_annotation)}" if has_result else ""
    if len(line := f"{name}({', '.join(parts)}){result}") > LONGEST_LINE:
        lines = textwrap.wrap(", ".join(parts), LONGEST_LINE) if is_command else [f"{part}," for part in parts]
        line = f"{name}(\n" + "".join(f"    {each}\n" for each in lines) + f"){result}"
    return f"```python\n{line}\n```"


def arguments(function: Any) -> str:
    """Those that are flags too, with the help that the command line gives."""
    rows = [
        f"| `{name}` | `{type_name(parameter.annotation)}` | {flag.help} |\n"
        for name, parameter in inspect.signature(function).parameters.items()
        if (flag := flag_of(parameter.annotation))
    ]
    return "| Argument | Type | Meaning |\n|---|---|---|\n" + "".join(rows) if rows else ""


def bare(annotation: Any) -> Any:
    """Without the bounds and help that `Annotated` adds, at any depth."""
    return (
        get_type_hints(SimpleNamespace(__annotations__={"it": annotation}))["it"]
        if get_origin(annotation)
        else annotation
    )


def type_name(annotation: Any) -> str:
    return unqualified(inspect.formatannotation(bare(annotation)))


def unqualified(text: str) -> str:
    return re.sub(r"\b(?:collections|jaxtyping|os|pathlib|seqarena|torch|typing)\.(?:\w+\.)*(?=[A-Z])", "", text)
