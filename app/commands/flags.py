"""Flags that several commands share."""

import argparse
import dataclasses
from collections.abc import Collection
from pathlib import Path
from typing import Any

from finefield.settings import STATISTICS


def guidance(text: str) -> float | str:
    return text if text == "auto" else float(text)


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default="temperature", help="A shipped name, or a checkpoint.")


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device", default="auto", help="cpu, cuda or cuda:N. Default: a GPU, if one works."
    )


def add_record(parser: argparse.ArgumentParser) -> None:
    meaning = "Past errors at stations, from `finefield learn`, to correct this period by."
    parser.add_argument("--record", type=Path, metavar="FILE", help=meaning)


def add_statistic(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--statistic",
        choices=STATISTICS,
        help="What each value is over its time step, if the file does not say.",
    )


def add_output_file(parser: argparse.ArgumentParser, meaning: str) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help=meaning)
    parser.add_argument("--overwrite", action="store_true", help="Replace what exists.")


def add_fields(
    parser: Any, options: Any, spelling: dict[str, dict[str, Any]], only: Collection[str] = ()
) -> None:
    """A flag for each field of a dataclass, or `only` some. `spelling` has argparse's keywords."""
    for field in dataclasses.fields(options):
        if only and field.name not in only:
            continue
        kind: dict[str, Any] = {"type": float if field.default is None else type(field.default)}
        if isinstance(field.default, bool):
            kind = {"action": argparse.BooleanOptionalAction}
        default = "" if field.default is None else " Default: %(default)s."
        parser.add_argument(
            f"--{field.name.replace('_', '-')}",
            default=field.default,
            help=field.metadata["help"] + default,
            **spelling.get(field.name, kind),
        )


def read_fields[Options](arguments: argparse.Namespace, options: type[Options]) -> Options:
    names = (field.name for field in dataclasses.fields(options))  # type: ignore[arg-type]
    return options(**{name: getattr(arguments, name) for name in names})
