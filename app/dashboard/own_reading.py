"""From a form's files and facts to a source. The form fills in the flags of `finefield serve`."""

import argparse
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from finefield.app.cli import flag_of
from finefield.app.commands import inputs, own_files, station_flags
from finefield.app.dashboard.runner import Ticket
from finefield.app.dashboard.service import Service
from finefield.app.dashboard.sources import ServedData
from finefield.app.dashboard.workspace import Workspace
from finefield.data.description import describe
from finefield.data.input_files import ROLES, open_files
from finefield.data.station_report import describe_fates
from finefield.errors import InputError, Option
from finefield.runs.job import Job
from finefield.settings import Settings
from finefield.variables import VARIABLES

MODEL = Option("model")
WHOLE = ""  # in place of a role: the files together


@dataclass(frozen=True)
class Reading:
    read_as: dict[str, str] = field(default_factory=dict)  # by role
    errors: dict[str, InputError] = field(default_factory=dict)
    service: Service | None = None
    summary: str = ""


def _name(option: Option) -> str:
    """As argparse stores its flag."""
    return flag_of(option).removeprefix("--").replace("-", "_")


def _flags(workspace: Workspace, answers: Mapping[Option, Any], role: str) -> dict[str, Any]:
    """Those of one role; none if it has no file. Only the launcher's form has a `path`."""
    drop, path = answers.get(Option(role)), answers.get(Option("path", role))
    if path:
        files = Path(path).expanduser() if role == "stations" else [Path(path).expanduser()]
    elif drop:
        files = drop if role == "stations" else workspace.grids(drop)
    else:
        return {}
    facts = (option for option in answers if option.input == role and option.name != "path")
    return {role: files} | {_name(option): answers[option] for option in facts}


def _read_alone(flags: dict[str, Any], role: str, model: str) -> str:
    """How one input is read, before it is matched to the others."""
    arguments = argparse.Namespace(**own_files.defaults() | flags)
    if (table := station_flags.table_of(arguments, VARIABLES[model])) is not None:
        return " ".join([table.attrs["read_as"], *table.attrs["notes"]])
    opened = open_files(inputs.files(arguments), VARIABLES[model])[role]
    return " ".join(map(describe, opened if isinstance(opened, list) else [opened]))


def _without_folder(error: InputError, workspace: Workspace) -> InputError:
    folder = rf"{re.escape(f'{workspace.folder}{os.sep}')}\w+{re.escape(os.sep)}"
    return InputError(*(re.sub(folder, "", p) if isinstance(p, str) else p for p in error.args))


def _summary(source: ServedData) -> str:
    (rows, columns), dates = source.grid.shape, source.dates
    when = f"{len(dates):,} dates, {dates[0]} to {dates[-1]}" if len(dates) > 1 else dates[0]
    sentences = [f"{rows:,} × {columns:,} cells; {when or 'undated'}.", source.about]
    if source.stations:
        checked = Job(source.downscaler, source.inputs, Settings()).table(source.stations.rows)
        sentences.append(describe_fates(checked["fate"].to_numpy()))
    return " ".join(filter(None, sentences))


def read_form(
    workspace: Workspace, answers: Mapping[Option, Any], ticket: Ticket
) -> Iterator[Reading]:
    """Each file by itself, and then, if they are enough, all together."""
    model, read_as, errors = answers[MODEL], {}, {}
    flags = {_name(o): value for o, value in answers.items() if not o.input}
    flags = {name: value for name, value in flags.items() if name not in (*ROLES, "stations")}
    for role in (*ROLES, "stations"):
        try:
            if own := _flags(workspace, answers, role):
                flags |= own
                read_as[role] = _read_alone(own, role, model)
        except InputError as error:
            errors[role] = _without_folder(error, workspace)
    if errors or "terrain" not in read_as or not read_as.keys() & {"coarse", "stations"}:
        yield Reading(read_as, errors)
        return
    if ticket.cancelled:
        return
    try:
        source = own_files.open_source(**flags)
    except InputError as error:
        yield Reading(read_as, {WHOLE: _without_folder(error, workspace)})
        return
    # It has no disk cache, and its name in every key lets the workspace clear the shared memory.
    source = replace(source, identity=f"{workspace.name} {source.identity}")
    service = Service(source, workspace.runner)
    yield Reading(read_as | source.inputs.read_as, {}, service, _summary(source))
