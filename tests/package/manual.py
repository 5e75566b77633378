"""The manual's pages and their Python examples."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE_PATTERN = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def read_examples(page):
    return EXAMPLE_PATTERN.findall(page.read_text())


def write_script(page, output_directory):
    """Write the examples of `page` as one script with the page's line numbers, and return its path."""
    text, source = page.read_text(), ""
    for match in EXAMPLE_PATTERN.finditer(text):
        source += "\n" * (text.count("\n", 0, match.start(1)) - source.count("\n")) + match[1]
    path = output_directory / f"example_{page.stem.replace('-', '_')}.py"
    path.write_text(source)
    return path
