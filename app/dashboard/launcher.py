"""Whoever launched `finefield serve` may fetch data and name the server's files.

They are known by a token that is made for that launch, since a tunnel's visitors arrive from
loopback too. The printed link trades it for a cookie, so it is in no address that they might share.
"""

import secrets
from dataclasses import dataclass, field
from pathlib import Path

import panel as pn
from tornado.web import HTTPError, RequestHandler


@dataclass(frozen=True)
class Launch:
    cookie: str  # its name; browsers share cookies among the ports of a host
    folder: Path  # for what is fetched
    mirror: str | None = None
    token: str = field(default_factory=lambda: secrets.token_urlsafe(24))

    def accepts(self, token: str) -> bool:
        return secrets.compare_digest(token.encode(), self.token.encode())


launch: Launch | None = None  # and so it stays under `panel serve`


def own_launch() -> Launch | None:
    """The launch, if the present visitor made it."""
    return launch if launch and launch.accepts(pn.state.cookies.get(launch.cookie, "")) else None


class _Entrance(RequestHandler):
    def get(self) -> None:
        if launch is None or not launch.accepts(self.get_argument("token", "")):
            raise HTTPError(403, reason="Use the link that this launch of finefield serve printed")
        # Without a path, the cookie and the redirection stay under any proxy's prefix.
        self.set_cookie(launch.cookie, launch.token, path="", httponly=True, samesite="Lax")
        self.redirect("app")


ROUTES = [("/launch", _Entrance)]  # Panel's --plugins reads this
