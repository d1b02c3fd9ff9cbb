"""What the reports share: figures of panels, and one self-contained HTML page."""

import base64
import io
import math
from pathlib import Path

import jinja2
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from finefield.files import replacing


def panels(
    count: int, columns: int, width: float = 2.5, height: float = 2.5
) -> tuple[Figure, list[Axes]]:
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = Figure((width * columns + 0.5, height * rows + 0.6), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def legend(figure: Figure, columns: int = 5) -> Figure:
    """One legend under all panels. Labels may be users' text, so a $ starts no formula."""
    entries = {
        t: h for a in figure.axes for h, t in zip(*a.get_legend_handles_labels(), strict=True)
    }
    labels = [text.replace("$", r"\$") for text in entries]
    figure.legend(
        entries.values(), labels, loc="outside lower center", ncols=columns, frameon=False
    )
    return figure


def image(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110, bbox_inches="tight")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def write_page(template: str, path: Path, **values: object) -> None:
    """Fill a template of this folder, which extends page.html."""
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    page = jinja2.Environment(loader=loader, autoescape=True).get_template(template).render(values)
    with replacing(path) as draft:
        draft.write_text(page, "utf-8")
