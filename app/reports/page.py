"""What the reports share: figures as images inside one self-contained HTML page."""

import base64
import io
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from finefield.files import replacing


def data_url(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110, bbox_inches="tight")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def write_page(template: str, path: Path, **values: object) -> None:
    """Fill a template of this folder, which extends page.html."""
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    page = jinja2.Environment(loader=loader, autoescape=True).get_template(template).render(values)
    with replacing(path) as draft:
        draft.write_text(page, "utf-8")
