"""Light and dark, for the plots. The rest of the page has its colours in templates/."""

from bokeh.themes import Theme


def _theme(ink: str, faint: str, paper: str, panel: str) -> Theme:
    attrs = {
        "Plot": {
            "background_fill_color": panel,
            "border_fill_color": None,
            "outline_line_color": faint,
        },
        "Title": {"text_color": ink, "text_font_size": "12px"},
        "Axis": {
            "axis_line_color": faint,
            "major_tick_line_color": faint,
            "minor_tick_line_color": None,
            "major_label_text_color": ink,
            "axis_label_text_color": ink,
            "axis_label_text_font_style": "normal",
            "axis_label_text_font_size": "12px",
        },
        "Grid": {"grid_line_color": faint, "grid_line_alpha": 0.35},
        "Legend": {
            "label_text_color": ink,
            "label_text_font_size": "11px",
            "background_fill_color": paper,
            "background_fill_alpha": 0.75,
            "border_line_color": None,
        },
        "BaseColorBar": {"major_label_text_color": ink, "background_fill_color": None},
        "Label": {"text_color": ink, "background_fill_color": paper, "text_font_size": "12px"},
    }
    return Theme(json={"attrs": attrs})


def plot_theme(dark: bool) -> Theme:
    if dark:
        return _theme(ink="#dfe4e9", faint="#5d6771", paper="#171b20", panel="#20262d")
    return _theme(ink="#22282e", faint="#aab3bc", paper="#ffffff", panel="#f4f6f8")
