"""Fills in a page. Users' text is always escaped. Imports no TensorFlow."""

from typing import Any

import jinja2


def render(template: str, **values: Any) -> str:
    loader = jinja2.PackageLoader("cidatf.reports")
    pages = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    return pages.get_template(f"{template}.html").render(values)
