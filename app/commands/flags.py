"""Flags that several commands share."""

import argparse
from pathlib import Path


def guidance(text: str) -> float | str:
    return text if text == "auto" else float(text)


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default="temperature", help="A shipped name, or a checkpoint.")


def add_output_file(parser: argparse.ArgumentParser, meaning: str) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help=meaning)
    parser.add_argument("--overwrite", action="store_true", help="Replace --out if it exists.")
