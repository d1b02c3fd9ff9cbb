"""The scenes: one-click lessons on the temperature sample. Each resets all other choices."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Lesson:
    point: str
    choices: dict[str, Any]


SCENES = {
    "What stations add": Lesson(
        "Without stations (left), the coarse field's broad errors pass straight through. One cell "
        "in a hundred (right) removes them, and leaves only what is finer than the network.",
        {
            "tab": "Compare",
            "compare": "beside",
            "layer_a": "error",
            "layer_b": "error",
            "method_a": "prior",
        },
    ),
    "Too much guidance": Lesson(
        "At λ = 8 the paper's sampler (left) overshoots the stations at every step, and the "
        "overshoot grows into spots. The Kalman update (right) at the same λ cannot overshoot.",
        {
            "region": "Colorado",
            "tab": "Compare",
            "compare": "beside",
            "layer_a": "mean",
            "method_a": "sda",
            "density": 2.0,
            "guidance": 8.0,
            "members": 2,
        },
    ),
    "Valley and ridge": Lesson(
        "A station on this valley's floor would move the mean along the valley, but hardly on the "
        "ridges beside it. Errors follow the terrain, so nearness alone says little.",
        {
            "region": "Colorado",
            "tab": "Cell",
            "cell_layer": "terrain",
            "use_climatology": False,
            "cell": (355, 418),
            "zoom": (-108.6, 38.3, -106.6, 39.5),
        },
    ),
    "Hidden heat": Lesson(
        "A coarse cell averages each hot valley with the mountains around it, so it rarely passes "
        "40 °C. The members put the valleys back, and their area follows the truth's.",
        {"region": "California", "tab": "Hazard", "threshold": 40.0},
    ),
}
