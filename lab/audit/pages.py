"""Self-contained HTML pages. Users' text is escaped, and nothing is fetched."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from wattshed.protocol.files import write_output


def write_page(template: str, path: Path, **values: Any) -> None:
    loader = FileSystemLoader(Path(__file__).parent)
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    write_output(path, pages.get_template(template).render(values).encode())
