"""Fills in a template. In a page, users' text is always escaped. Imports no TensorFlow."""

from typing import Any

import jinja2


def render(template: str, **values: Any) -> str:
    return render_text(f"{template}.html", **values)


def render_text(file: str, **values: Any) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("cidatf.reports"),
        autoescape=file.endswith(".html"),
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    return pages.get_template(file).render(values)
