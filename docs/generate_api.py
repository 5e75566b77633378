"""Generate `api.md` from the signatures and docstrings of the public names: `python docs/generate_api.py`."""

import ast
from collections.abc import Iterator
from pathlib import Path

import griffe

ROOT = Path(__file__).parents[1]
# The public names that are not exported at the top level.
SUBMODULE_NAMES = (
    "agents.saved.SavedAgent",
    "baselines.dap.bursts.BurstForecaster",
    "baselines.mapping.mapper.Mapper",
    "baselines.mapping.mapper.Plan",
    "envs.wrappers.EveryActionLegal",
    "envs.wrappers.MaskInObservation",
    "mapping.generator.generate_by_rates",
    "mapping.generator.with_arrivals",
    "mapping.generator.with_noise",
    "mapping.generator.with_qos",
)
HEADER = """# API reference

`python docs/generate_api.py` generates this page from the docstrings. Signatures omit the type annotations, which the
package ships for editors and type checkers. The [glossary](glossary.md) defines the terms.
"""


def join_lines(text: str) -> str:
    return " ".join(text.split())


def format_signature(name: str, parameters: griffe.Parameters) -> str:
    parts: list[str] = []
    for parameter in parameters:
        if parameter.name in ("self", "cls") or parameter.name.startswith("_"):
            continue
        if parameter.kind is griffe.ParameterKind.keyword_only and not any(part.startswith("*") for part in parts):
            parts.append("*")
        if parameter.kind is griffe.ParameterKind.var_positional:
            parts.append(f"*{parameter.name}")
        elif parameter.kind is griffe.ParameterKind.var_keyword:
            parts.append(f"**{parameter.name}")
        else:
            parts.append(parameter.name if parameter.default is None else f"{parameter.name}={parameter.default}")
    return f"`{name}({', '.join(parts)})`"


def render_docstring(docstring: griffe.Docstring | None) -> Iterator[str]:
    """Yield one Markdown block per section of a Google-style docstring."""
    if docstring is None:
        return
    for section in docstring.parse("google", warnings=False, returns_multiple_items=False, returns_named_value=False):
        if isinstance(section, griffe.DocstringSectionText):
            yield section.value
        elif isinstance(section, griffe.DocstringSectionParameters | griffe.DocstringSectionAttributes):
            yield "\n".join(f"- `{item.name}`: {join_lines(item.description)}" for item in section.value)
        elif isinstance(section, griffe.DocstringSectionReturns):
            yield f"**Returns:** {join_lines(section.value[0].description)}"
        elif isinstance(section, griffe.DocstringSectionRaises):
            yield from (f"**Raises** `{item.annotation}`: {join_lines(item.description)}" for item in section.value)
        elif isinstance(section, griffe.DocstringSectionAdmonition):
            yield f"**{section.title}:** {section.value.contents}"
        else:
            raise ValueError(f"Unsupported docstring section '{section.kind.value}' in {docstring.parent}.")


def render_members(class_: griffe.Class) -> Iterator[str]:
    """Yield one list item per public method or property that has a docstring, including inherited ones."""
    for name, member in sorted(class_.all_members.items()):
        if not name.startswith("_") and member.docstring:
            label = format_signature(name, member.parameters) if member.is_function else f"`{name}`"
            yield f"- {label}: " + "\n\n".join(render_docstring(member.docstring)).replace("\n", "\n  ")


def render_definition(name: str, definition: griffe.Function | griffe.Class) -> Iterator[str]:
    yield f"## {name}"
    if len(definition.parameters):
        yield format_signature(f"queuegym.{name}", definition.parameters)
    yield from render_docstring(definition.docstring)
    if definition.is_class:
        if "__init__" in definition.members:
            yield from render_docstring(definition["__init__"].docstring)
        elif not len(definition.parameters):
            fields = [key for key, member in definition.members.items() if member.is_attribute and key[0] != "_"]
            yield "Attributes: " + ", ".join(f"`{field}`" for field in fields) if fields else ""
        members = "\n".join(render_members(definition))
        yield f"Members:\n\n{members}" if members else ""


def render_page() -> str:
    package = griffe.load("queuegym", search_paths=[ROOT / "src"], allow_inspection=False)
    stub = ast.parse((ROOT / "src" / "queuegym" / "__init__.pyi").read_text())
    imports = (node for node in stub.body if isinstance(node, ast.ImportFrom))
    exported_paths = {alias.name: f"{node.module}.{alias.name}" for node in imports for alias in node.names}
    names = sorted(exported_paths, key=str.lower)
    blocks = [HEADER, ", ".join(f"[{name}](#{name.lower()})" for name in names)]
    for name in (*names, *SUBMODULE_NAMES):
        blocks += render_definition(name, package[exported_paths.get(name, name)])
    return "".join(f"{line.rstrip()}\n" for line in "\n\n".join(filter(None, map(str.strip, blocks))).splitlines())


if __name__ == "__main__":
    (ROOT / "docs" / "api.md").write_text(render_page())
