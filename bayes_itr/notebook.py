"""How results show in a notebook."""

from collections.abc import Mapping
from html import escape

import pandas as pd


def card(title: str, facts: Mapping[str, object], tables: Mapping[str, pd.DataFrame] | None = None) -> str:
    """A heading, named facts and titled tables, as HTML in which users' text stays text."""
    cell = "<td style='text-align: left'>"
    rows = "".join(f"<tr><th>{escape(name)}</th>{cell}{escape(str(fact))}</td></tr>" for name, fact in facts.items())
    parts = [f"<p><strong>{escape(title)}</strong></p><table>{rows}</table>"]
    for name, table in (tables or {}).items():
        parts.append(f"<p>{escape(name)}</p>{table.to_html(float_format=_rounded, border=0, max_rows=24)}")
    return as_text("".join(parts))


def as_text(html: str) -> str:
    """Jupyter would typeset what stands between two dollar signs."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{html.replace("$", "<span>$</span>")}</div>'


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 1000 else f"{number:.3g}"
