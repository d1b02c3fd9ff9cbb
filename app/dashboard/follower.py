"""The link between a visitor's page and the work that is done for it."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import panel as pn
import param

from finefield.app.dashboard.runner import StaleError, Ticket
from finefield.errors import InputError

PROGRESS_INTERVAL = 0.5  # seconds; work that is done sooner never shows as work
Steps = Callable[[Any, Ticket], Iterator[Any]]  # from the inputs, ever more complete results


class Follower(param.Parameterized):
    """Keeps `result` in step with `inputs()`, on a thread of its own, while it is visible.

    Nothing runs while the inputs are None. Of the results that come within `interval` seconds of
    the one on show, only a last one is shown.
    """

    visible = param.Boolean(False)
    result = param.Parameter(None)
    stale = param.Boolean(
        False, doc="Whether `result` was made from other than the present inputs."
    )
    busy = param.Boolean(False)
    waiting = param.Parameter(None, doc="The place in the queue and the share done, if it lasts.")
    failure = param.Parameter(None, doc="The `InputError` that ended the work, if one did.")

    def __init__(
        self, label: str, inputs: Callable[[], Any], steps: Steps, interval: float = 0.0
    ) -> None:
        super().__init__()
        self.label, self.inputs, self.steps, self.interval = label, inputs, steps, interval
        self._document: Any = pn.state.curdoc
        self._ticket = Ticket()
        self._followed: object = None
        self._answered: object = None  # the inputs that `result` was made from
        self._news: dict[Ticket, dict[str, Any]] = {}
        self._posting = threading.Lock()
        self.param.watch(self.follow, "visible")

    def follow(self, *_: object) -> None:
        try:
            inputs = self.inputs() if self.visible else None
        except InputError as error:
            self._followed = error
            self.stop(error)
            self.stale = self.result is not None
            return
        if inputs is None:
            self.stop()
        elif inputs != self._followed:
            self.cancel()
            self._ticket = Ticket()
            stale = self.result is not None and inputs != self._answered
            self.param.update(busy=True, stale=stale, waiting=None, failure=None)
            threading.Thread(target=self._run, args=(inputs, self._ticket), daemon=True).start()
        self._followed = inputs

    def cancel(self) -> None:
        self._ticket.cancelled = True

    def stop(self, failure: InputError | None = None) -> None:
        self.cancel()
        self.param.update(busy=False, waiting=None, failure=failure)

    def _run(self, inputs: object, ticket: Ticket) -> None:
        told, shown = time.monotonic(), float("-inf")
        news: dict[str, Any] = {"result": None, "stale": False}  # if the steps give none

        def tell(place: int, share: float) -> None:
            nonlocal told
            if time.monotonic() - told > PROGRESS_INTERVAL:
                told = time.monotonic()
                self._post(ticket, waiting=(place, share))

        ticket.tell = tell
        try:
            for result in self.steps(inputs, ticket):
                news = {"result": result, "stale": False}
                if time.monotonic() - shown >= self.interval:
                    self._post(ticket, **news)
                    told = shown = time.monotonic()
                    news = {}
        except StaleError:
            return
        except InputError as error:
            news = {"failure": InputError(*error.args)}  # its traceback would keep arrays alive
        except Exception:
            logging.getLogger(__name__).exception("A run failed")
            news = {"failure": InputError("The run failed. The server's log has the details.")}
        self._post(ticket, **news, busy=False, waiting=None)

    def _post(self, ticket: Ticket, **values: Any) -> None:
        """Bokeh's models may change only on the document's turn.

        Bokeh runs the turns that precede a session in any order, so each takes all the news so far.
        """

        def update() -> None:
            with self._posting:
                news = self._news.pop(ticket, None)
            if news and not ticket.cancelled:
                if "result" in news:
                    self._answered = self._followed
                with pn.io.unlocked():  # one message, which the browser paints once
                    self.param.update(**news)

        def update_when_safe() -> None:
            # Panel drops changes between a browser's fetching the page and its having built it.
            if pn.state.loaded or not self._document.session_context.session.connection_count:
                update()
            else:
                pn.state.onload(update)

        # A closed page's document is destroyed some time before its followers are cancelled.
        if ticket.cancelled or self._document.session_context is None:
            return
        with self._posting:
            is_awaited = ticket in self._news
            self._news.setdefault(ticket, {}).update(values)
        # A turn for every report would queue up behind slow drawings, and ahead of the visitor.
        if not is_awaited or "busy" in values:
            self._document.add_next_tick_callback(update_when_safe)
