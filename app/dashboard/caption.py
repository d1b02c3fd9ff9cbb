"""What the status line says about one result on show."""

import html
from dataclasses import dataclass, field
from typing import Any

from finefield.app.dashboard.request import SAMPLER_OPTIONS, Request
from finefield.app.dashboard.service import Answer
from finefield.app.plots.layers import Display
from finefield.methods import METHODS
from finefield.settings import Settings

SEPARATOR = " &nbsp;·&nbsp; "


@dataclass(frozen=True)
class Caption:
    """It is made from the request that a result answers, and never from the controls."""

    request: Request
    guidance: float | None  # the λ that was used
    stations: int
    members: int
    warning: str  # if the run diverged, or did worse than with no stations
    scores: dict[str, float] = field(default_factory=dict)
    side: str = ""  # in a comparison, A or B
    last_day: int | None = None  # of a period that starts on the request's day

    @classmethod
    def of(cls, answer: Answer, **changes: Any) -> Caption:
        request, outcome = answer
        estimate = outcome.estimate
        found: dict[str, Any] = {
            "guidance": estimate.guidance,
            "stations": len(outcome.stations),
            "members": len(estimate.members),
            "warning": estimate.warning,
            "scores": outcome.scores,
        }
        return cls(request, **found | changes)

    def html(self, dates: list[str], display: Display) -> str:
        settings, scores = self.request.settings, self.scores

        def figure(name: str) -> str:
            value = display.shown(scores[name], "difference")
            return f"<b>{value:.3f} {display.units('difference')}</b>"

        when = dates[self.request.day]
        if self.last_day not in (None, self.request.day):
            when += f" to {dates[self.last_day]}"
        name = f"{self.side}: {settings.method}" if self.side else settings.method
        parts = [f"<b>{name}</b>", html.escape(when)]
        if not self.stations:
            parts.append("no stations")
        elif METHODS[settings.method].guided:
            chosen = " (auto)" if settings.guidance == "auto" else ""
            parts.append(f"λ = {self.guidance:.3g}{chosen}")
        for name in SAMPLER_OPTIONS:
            if (value := getattr(settings, name)) != getattr(Settings, name):
                parts.append(f"{name} = {value}")
        if scores:
            parts.append(f"RMSE {figure('rmse')}")
        if scores and self.members > 1:
            ratio = scores["spread"] / max(scores["skill"], 1e-9)
            parts += [f"CRPS {figure('crps')}", f"spread / skill <b>{ratio:.2f}</b>"]
        if self.members > 1:
            parts.append(f"{self.members} members")
        return SEPARATOR.join(f"<span>{part}</span>" for part in parts if part)
