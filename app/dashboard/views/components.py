"""Widgets of our own that tabs use.

A browser learns their types only as it loads the page, so they cannot wait for their tabs' imports.
"""

from pathlib import Path

import param
from panel.custom import JSComponent

TABLE_STYLE = """
:host { color: var(--ink); font-size: 12px }
:host > div { display: flex; flex-direction: column; gap: 4px; position: absolute; inset: 0 }
div > div { flex: 1; overflow: auto; scrollbar-width: thin; scroll-padding-top: 44px }
input { padding: 5px; color: inherit; background: var(--paper); border: 1px solid var(--edge) }
table { width: 100%; border-collapse: collapse }
th { position: sticky; top: 0; background: var(--panel); text-align: right; cursor: pointer }
th:first-child, th:last-child { text-align: left }
th, td { padding: 4px 5px; border-bottom: 1px solid var(--edge) }
td:first-child { overflow-wrap: anywhere }
td.number { text-align: right; font-variant-numeric: tabular-nums }
tbody tr { cursor: pointer }
tbody tr:hover { background: var(--panel) }
tbody tr.selected { background: var(--chosen); font-weight: bold }
"""
DAY_STYLE = """input {
  box-sizing: border-box; width: 100%; height: 25px; padding: 0 7px; font: inherit; color: inherit;
  background: var(--paper); border: 1px solid var(--edge); border-radius: 4px
}"""


class RowTable(JSComponent):
    """A table that can be sorted and searched. Cells are text, numbers or None."""

    headings = param.List([])
    rows = param.List([])
    selected = param.Integer(-1, doc="The index of a row; -1 for none.")

    _esm = (Path(__file__).parents[2] / "templates" / "table.js").read_text("utf-8")
    _stylesheets = [TABLE_STYLE]  # noqa: RUF012  # as Panel declares it


class DayInput(JSComponent):
    """The browser's own, in which a day of any year can be typed as well as picked."""

    title = param.String("")
    value = param.String("", doc="Like 2020-01-31, or empty.")

    _esm = """export function render({model, el}) {
      el.innerHTML = '<label><div></div><input type="date" max="9999-12-31"></label>'
      el.querySelector("div").textContent = model.title
      el.querySelector("input").onchange = event => model.value = event.target.value
    }"""
    _stylesheets = [DAY_STYLE]  # noqa: RUF012  # as Panel declares it
