"""The pictures that training leaves: its curves, and samples beside the truth."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from torch import Tensor

from finefield.files import replacing
from finefield.training.pairs import Patch
from finefield.variables import Variable

SHOWN = 3  # patches


def _save(figure: Figure, path: Path) -> None:
    with replacing(path) as draft:
        figure.savefig(draft, dpi=80)


def draw_curves(curves: pd.DataFrame, units: str, path: Path) -> None:
    figure = Figure(figsize=(9, 3.2))
    figure.subplots_adjust(0.09, 0.16, 0.98, 0.9, 0.25)
    titles = {"loss": "Training loss", "crps": f"Validation CRPS ({units})"}
    for axes, (column, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        axes.plot(curves["step"], curves[column], marker="o")
        axes.set(title=title, xlabel="Step")
    _save(figure, path)


def draw_samples(
    patches: Sequence[Patch], ensembles: Sequence[Tensor], variable: Variable, path: Path
) -> None:
    """A row for each of the most varied patches, on its truth's colour scale."""
    count = min(SHOWN, len(patches))
    figure = Figure(figsize=(12, 2.8 * count))
    figure.subplots_adjust(0.01, 0.01, 0.99, 0.9, 0.04, 0.15)
    rows = figure.subplots(count, 4, squeeze=False)
    order = np.argsort([-np.nanstd(patch.truth.numpy()) for patch in patches])
    for row, number in zip(rows, order, strict=False):
        patch, members = patches[number], ensembles[number]
        maps = {
            "Coarse": patch.grid.repeat(patch.conditioning.coarse),
            "A member": members[0],
            "The members' mean": members.mean(0),
            "Truth": patch.truth,
        }
        low, high = np.nanquantile(patch.truth.numpy(), [0.002, 0.998])
        for axes, (title, field) in zip(row, maps.items(), strict=True):
            image = axes.imshow(field.numpy(), origin="lower", vmin=low, vmax=max(high, low + 0.1))
            axes.set_title(title, fontsize=10)
            axes.set_axis_off()
        figure.colorbar(image, ax=row, label=variable.units, fraction=0.03)
    _save(figure, path)
