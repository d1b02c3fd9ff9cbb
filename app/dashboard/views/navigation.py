"""The tabs in their groups: a row of buttons, or a menu where that would not fit."""

import json
from collections.abc import Iterable, Mapping

import panel as pn
from panel import widgets

from finefield.app.dashboard.state import State
from finefield.app.dashboard.views.widgets import NARROW, control, explained

BUTTONS = f"""
.bk-btn-group {{ flex-wrap: wrap }}
.bk-btn-group > .bk-btn {{ flex: auto; position: relative; overflow: visible; margin-top: 15px }}
.bk-btn::before {{
  position: absolute; left: 0; bottom: calc(100% + 2px); pointer-events: none;
  font-size: 10.5px; line-height: 1; letter-spacing: 0.04em; color: var(--quiet)
}}
@media {NARROW} {{ :host {{ display: none }} }}
"""
# The empty text after the slash keeps a group's name out of its first button's accessible name.
GROUP = """.bk-btn-group > .bk-btn:nth-child({first})::before {{ content: {name} / "" }}
.bk-btn-group > .bk-btn:nth-child({first}):not(:first-child) {{ margin-left: 10px }}
"""
MENU = f"@media not {NARROW} {{ :host {{ display: none }} }}"


def navigation(state: State, groups: Mapping[str, Iterable[str]]) -> pn.Column:
    names = {group: list(tabs) for group, tabs in groups.items()}
    order = list(state.param.tab.objects)
    headings = [
        GROUP.format(first=order.index(tabs[0]) + 1, name=json.dumps(group.upper()))
        for group, tabs in names.items()
    ]
    buttons = control(widgets.RadioButtonGroup, state.param.tab, css=BUTTONS + "".join(headings))
    options = explained("tab-menu", state.param.tab.doc, css=MENU, sizing_mode="stretch_width")
    menu = widgets.Select(groups=names, value=state.tab, **options)
    menu.param.watch(lambda event: setattr(state, "tab", event.new), "value")
    state.watch(lambda event: setattr(menu, "value", event.new), ["tab"])
    return pn.Column(buttons, menu, sizing_mode="stretch_width")
