"""From releasing a control to the repaint, in Chromium: python benchmarks/dashboard.py

The browser shares the cores with the server. The view is 256 x 256 cells with 8 members.
"""

import statistics
import tempfile
from pathlib import Path

from browser import CHROMIUM, MODEL, Visitor, serving
from playwright.sync_api import sync_playwright

# Resolves when `plot` has been painted with another image, counted from the last input event.
WATCH = f"""name => {{
    const view = Bokeh.index.find_one({MODEL}(name))
    const image = () => view.model.renderers[0].data_source.data.image[0], before = image()
    let released
    const since = () => (performance.now() - released) / 1000
    for (const kind of ['keydown', 'input', 'click'])
        addEventListener(kind, () => released ??= performance.now(), true)
    window.repaint = new Promise(done => view.repainted.connect(() => {{
        if (image() && image() !== before) requestAnimationFrame(() => done(since()))
    }}))
}}"""
LOADED = f"""() => {{
    const plot = window.Bokeh && {MODEL}('exceedance')
    const drawn = plot?.renderers[0].data_source.data.image.length
    return drawn && Bokeh.index.find_one(plot)?.is_idle && performance.now() / 1000
}}"""
TARGETS = {
    "threshold": 0.3,
    "layer": 0.3,
    "density, first maps": 0.6,
    "λ, first maps": 0.6,
    "cached state": 0.3,
    "new date, refined": 3.0,
    "page load": 3.0,
}


def measure(visitor: Visitor) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {name: [] for name in TARGETS}

    def time(name: str, plot: str, action: str, *arguments: str) -> None:
        visitor.page.wait_for_timeout(700)
        visitor.page.evaluate(WATCH, plot)
        getattr(visitor, action)(*arguments)
        times[name].append(visitor.page.evaluate("window.repaint"))
        visitor.settle("8 members")

    for _ in range(3):
        visitor.open(wait=False)
        times["page load"].append(visitor.page.wait_for_function(LOADED, polling=20).json_value())
        visitor.settle()
    for _ in range(5):
        time("threshold", "exceedance", "slide", "threshold", "ArrowRight")
    for control, name in (("density", "density, first maps"), ("guidance", "λ, first maps")):
        for away, back, count in (("ArrowLeft", "ArrowRight", 2), ("ArrowRight", "ArrowLeft", 1)):
            for _ in range(count):
                time(name, "error", "slide", control, away)
            for _ in range(count):
                time("cached state", "exceedance", "slide", control, back)
    for _ in range(3):
        time("new date, refined", "spread", "press", "›")
    large = "mean"
    for layer in ("Spread", "Error", "Truth", "Terrain", "Correction"):
        time("layer", large, "choose", "layer", layer)
        large = layer.lower()
    return times


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(Path(folder), "finefield.app", "serve") as server,
        sync_playwright() as playwright,
    ):
        times = measure(Visitor(playwright.chromium.launch(executable_path=CHROMIUM), server))
    print(f"{'':22}median  over target  each")
    for name, target in TARGETS.items():
        median, each = statistics.median(times[name]), " ".join(f"{t:.2f}" for t in times[name])
        print(f"{name:22}{median:4.2f} s  {median / target:11.2f}  {each}")


if __name__ == "__main__":
    main()
