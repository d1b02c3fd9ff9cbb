"""Controls that follow the theme and explain themselves in the page's footer."""

import html
import json
from typing import Any

import panel as pn
import param
from panel import widgets

from finefield.app.dashboard.state import State

NARROW = "(width < 900px)"  # as in templates/index.html: the sidebar lies under the view
PHONE = "(width < 600px)"
STYLE = """
:host { z-index: 501 }  /* above the veil over stale results */
:host { color: var(--ink); --font-size: 12px; --padding-vertical: 3px; --padding-horizontal: 7px }
.bk-input, select.bk-input:not([multiple]) {
  min-height: 25px; color: var(--ink); background-color: var(--paper); border-color: var(--edge)
}
select.bk-input:not([multiple]):not([size]) {
  appearance: auto; background-image: none; padding-right: 2px
}
.bk-input[disabled] { background-color: var(--panel) }
:host(.solid) .bk-btn.bk-btn-default, ::file-selector-button {
  color: var(--ink); background-color: var(--paper); border: 1px solid var(--edge); font-size: 12px
}
:host(.solid) .bk-btn.bk-btn-default.bk-active,
:host(.solid) .bk-btn-group .bk-btn.bk-btn-default.bk-active {
  background-color: var(--chosen); border-color: var(--accent); box-shadow: none
}
.noUi-target { background: var(--edge); border: none; box-shadow: none }
.noUi-target.noUi-horizontal { width: calc(100% - 12px); margin-inline: 6px }  /* for the handle */
.noUi-connect { background: var(--accent) !important }
.bk-slider-title { white-space: normal }
.noUi-handle { box-shadow: none }
[disabled] .noUi-connect { opacity: 0.25 }
@media (pointer: coarse) {
  .bk-btn, .bk-input, select.bk-input:not([multiple]) { min-height: 36px }
  .noUi-handle::after { content: ""; display: block; inset: -12px; width: auto; height: auto;
    background: none }
}
"""
# The line under the pointer covers that of the control which has the keyboard.
HELP = """
:host(:hover)::after, :host(:focus-within)::after {
  content: var(--help); position: fixed; inset: auto 0 0; padding: 0 10px;
  font: 12px/21px Helvetica, Arial, sans-serif; color: var(--ink); background: var(--panel);
  text-align: left; white-space: nowrap; pointer-events: none
}
:host(:focus-within) { z-index: 502 }
:host(:hover) { z-index: 503 }
"""
# A row wraps where its parts would be too narrow to use.
WRAP = f"""@media {NARROW} {{
  :host {{ flex-wrap: wrap; height: auto !important }}
  :host > .stretching {{ flex: 1 1 110px !important; width: auto !important }}
}}"""


def explained(name: str, line: str, css: str = "", **options: Any) -> dict[str, Any]:
    """The arguments that give any component its line of help, and any `css` of its own."""
    return {
        "css_classes": [f"control-{name}"],
        "styles": {"--help": json.dumps(line, ensure_ascii=False)},
        "stylesheets": [STYLE, f"@media not {NARROW} {{ {HELP} }}{css}"],
        "margin": (3, 5),
    } | options


def control(kind: Any, parameter: param.Parameter, **options: Any) -> Any:
    """Sliders act when they are released."""
    if "description" in kind.param:
        options["description"] = None
    if "value_throttled" in kind.param:
        options["throttled"] = True
    if "width" not in options:
        options.setdefault("sizing_mode", "stretch_width")
    return kind.from_param(
        parameter, **explained(str(parameter.name), str(parameter.doc), **options)
    )


def button(name: str, label: str, line: str, action: Any, **options: Any) -> widgets.Button:
    return widgets.Button(
        label=label, on_click=lambda _: action(), **explained(name, line, **options)
    )


def toolbar(*items: Any, **options: Any) -> pn.Row:
    for item in items:
        item.align = ("start", "end")
        if item.sizing_mode == "stretch_width":
            item.css_classes = [*item.css_classes, "stretching"]
    return pn.Row(*items, sizing_mode="stretch_width", min_width=0, stylesheets=[WRAP], **options)


def small_print(text: str = "", **options: Any) -> pn.pane.HTML:
    styles = {"font-size": "11.5px", "color": "var(--quiet)", "line-height": "1.3"}
    layout = {"margin": (1, 5, 3, 5), "sizing_mode": "stretch_width"} | options
    return pn.pane.HTML(html.escape(text), styles=styles, disable_math=True, **layout)


def member_slider(state: State, name: str, width: int = 170) -> widgets.IntSlider:
    slider = control(widgets.IntSlider, state.param[name], width=width, end=state.members)

    def fit(*_: object) -> None:
        """The value goes first, or Bokeh 3.10 would take the new end for a release there."""
        slider.value = min(getattr(state, name), state.members)
        slider.end = state.members
        setattr(state, name, slider.value)

    state.watch(fit, ["members"])
    return slider
