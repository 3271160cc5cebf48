"""HTML pages: one file each, with nothing to fetch and all text escaped."""

import base64
from pathlib import Path
from typing import Any

lazy import jinja2

from simstudy.report.text import format_decimal


def _format_cell(value: Any) -> str:
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else f"{value:.1e}" if abs(value) < 1e-3 else format_decimal(value)
    return str(value)


def write_page(template: str, path: Path, **content: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters |= {"cell": _format_cell, "base64": lambda png: base64.b64encode(png).decode()}
    path.write_text(environment.get_template(f"{template}.html").render(content), newline="\n")
