"""A text or Parquet file as cells of text under headings."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from finefield.data.tables.headings import bare, words
from finefield.data.tables.hints import hint
from finefield.errors import InputError

LARGEST_FILE = 1 << 30
LARGEST_UPLOAD = 16 << 20
MOST_COLUMNS = 20_000
HEADER_SEARCH = 100  # lines
SEPARATORS = ",;\t| "
UNIT_WORDS = (
    r"(?:0 1 )?(?:deg.*|o?[cfk]|celsius|fahrenheit|kelvin|mm|millimet(?:re|er)s|m|in|inch|inches)"
    r"|utc|units?"
)
NUMBER_OR_DATE = r"^\W*\d[\W\d]*$|\d{4}|\d:\d"
SUMMARIES = ("total", "totals", "sum", "average")
FAILURES = (ValueError, OSError, EOFError, zlib.error, csv.Error, pa.ArrowException)


class Upload(NamedTuple):
    """A file that came without a path. Its name is only shown in messages."""

    name: str
    content: bytes


def listed(texts: Iterable[str], most: int = 40) -> str:
    shown = [text[:40] for text in texts if text]
    return ", ".join(shown[:most]) + (", …" if len(shown) > most else "")


@dataclass(frozen=True)
class Sheet:
    label: str
    headings: list[str]
    rows: pd.DataFrame  # text; indexed by line number and by position among the headings
    patterns: Mapping[str, str]  # role -> its usual names
    named: Mapping[str, str]  # role -> the heading that the user gave it
    element: str = ""  # what the readings are, if a column of elements says so
    notes: list[str] = field(default_factory=list)  # on what was left out

    def called(self, heading: str) -> list[int]:
        """The columns with this heading, or else with its words."""
        exact = [i for i, own in enumerate(self.headings) if own == heading and own]
        if exact or not (wanted := words(heading).replace(" ", "")):
            return exact
        spellings = ((words(own), bare(own)) for own in self.headings)
        return [i for i, own in enumerate(spellings) if wanted in (s.replace(" ", "") for s in own)]

    def candidates(self, role: str) -> list[int]:
        if role in self.named:
            return self.called(self.named[role])
        taken = {i for heading in self.named.values() for i in self.called(heading)}
        usual = re.compile(self.patterns[role])
        return [
            i for i, h in enumerate(self.headings) if usual.fullmatch(bare(h)) and i not in taken
        ]

    def column(self, position: int) -> pd.Series:
        return self.rows[position].rename(self.headings[position])

    def find(self, role: str) -> pd.Series | None:
        """The one column that plays this role, named by its heading."""
        found = self.candidates(role)
        if len(found) > 1:
            rivals = " and ".join(self.headings[i][:40] for i in found[:6])
            choice = hint("value") if role == "value" else hint("columns", f"{role}=HEADING")
            raise InputError(
                f"In {self.label}, {rivals} could each be the {role}. Choose with ", choice, "."
            )
        return self.column(found[0]) if found else None


def _check_size(size: int, largest: int) -> None:
    if size > largest:
        raise InputError(f"it is over {largest >> 20:,} MiB. Cut it to the dates needed")


def _check_shape(rows: int, columns: int, largest: int) -> None:
    if columns > MOST_COLUMNS or rows * columns > largest // 4:
        limits = f"{MOST_COLUMNS:,} columns or {largest // 4:,} cells"
        raise InputError(f"it has over {limits}. Cut it to the stations and dates needed")


def _read_at_most(file: io.BufferedIOBase, largest: int) -> bytes:
    """In pieces, as one read would reserve all of `largest`."""
    content = io.BytesIO()
    while piece := file.read(1 << 20):
        content.write(piece)
        _check_size(content.tell(), largest)
    return content.getvalue()


def _content(source: Path | Upload, largest: int) -> bytes:
    if isinstance(source, Upload):
        content = _read_at_most(io.BytesIO(source.content), largest)
    else:
        _check_size(Path(source).stat().st_size, largest)
        with Path(source).open("rb") as file:
            content = _read_at_most(file, largest)
    if content.startswith(b"\x1f\x8b"):
        return _read_at_most(gzip.GzipFile(fileobj=io.BytesIO(content)), largest)
    return content


def _from_parquet(content: bytes, largest: int) -> tuple[list[str], pd.DataFrame]:
    about = parquet.read_metadata(io.BytesIO(content))
    _check_shape(about.num_rows, about.num_columns, largest)
    groups = map(about.row_group, range(about.num_row_groups))
    _check_size(sum(group.total_byte_size for group in groups), largest)
    names = [f.name for f in about.schema.to_arrow_schema() if not pa.types.is_nested(f.type)]
    # As dictionaries, a text takes its memory once however many rows repeat it.
    table = parquet.ParquetFile(io.BytesIO(content), read_dictionary=names).read(names)
    columns = {}
    for position, column in enumerate(table.columns):
        coded = column.dictionary_encode().combine_chunks()
        texts = np.array([*coded.dictionary.cast(pa.string()).to_pylist(), ""], object)
        columns[position] = texts[coded.indices.cast(pa.int64()).fill_null(-1).to_numpy()]
    return table.column_names, pd.DataFrame(columns, range(1, len(table) + 1), dtype=object)


def _split(line: str, separator: str) -> list[str]:
    line = line.lstrip("# ").rstrip(" ")
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _find_header(lines: list[str], known: re.Pattern) -> tuple[int, str]:
    """The line and separator with the most known headings, best if the rows below are as wide."""
    ranks = {}
    for separator in SEPARATORS:
        rows = [(n, _split(line[:2000], separator)) for n, line in enumerate(lines) if line.strip()]
        widths = [len(_split(lines[n], separator)) for n, _ in rows]
        for i, (number, cells) in enumerate(rows):
            if widths[i] > 1 and any(cells):
                names = {bare(cell) for cell in cells[:60] if re.search(r"[^\W\d]", cell)}
                below = widths[i + 1 : i + 6]
                fits = 2 * below.count(widths[i]) >= len(below)
                score = sum(bool(known.fullmatch(name)) for name in names) + 2 * fits
                ranks[number, separator] = (score, separator != " ", len(names), -number)
    if not ranks:
        raise InputError("it has no header, such as lon,lat,value. Add one")
    return max(ranks, key=ranks.__getitem__)


def _cells(body: str, separator: str, width: int, start: int) -> pd.DataFrame:
    """The rows under the header, which is line `start` + 1, without blank lines and remarks."""
    # A header of our own sets the width, and keeps the line numbers in pandas' messages true.
    header = "\n" * start + separator.join(["x"] * width) + "\n"
    body = re.sub(r"(?m)^#(?:[ #].*)?$", "", body) if "#" in body else body
    if separator == " ":
        body = "\n".join(line.strip() for line in body.split("\n"))
    rows = pd.read_csv(
        io.BytesIO((header + body).encode()),
        sep=separator,
        header=None,
        skiprows=start,
        dtype=object,
        na_filter=False,
        skipinitialspace=True,
        skip_blank_lines=False,
    )[1:]
    rows.index += start + 1
    lone = rows[0][(rows.to_numpy()[:, 1:] == "").all(axis=1)]
    return rows.drop(lone.index[~lone.str.match(r"\s*[-+]?\d").astype(bool)])


def _from_text(content: bytes, largest: int, known: str) -> tuple[list[str], pd.DataFrame]:
    if b"\0" in content:
        raise InputError("it is not a table in plain text. Save it as CSV in UTF-8")
    text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", errors="replace").read()
    lines = text.split("\n", HEADER_SEARCH)[:HEADER_SEARCH]
    start, separator = _find_header([line[:1_000_000] for line in lines], re.compile(known))
    headings = _split(lines[start], separator)
    body = text.split("\n", start)[-1].partition("\n")[2]
    _check_shape(body.count("\n"), len(headings), largest)
    last = _split(body[body.rfind("\n") + 1 :], separator)
    if 1 < len(last) < len(headings) - (not headings[-1]):
        raise InputError("it stops in the middle of a row, as if it was cut short")
    rows = _cells(body, separator, len(headings) + 1, start)
    spare = rows.pop(len(headings)) != ""  # a separator at the end of each row is harmless
    if spare.any():
        raise InputError(f"line {spare.idxmax()} has too many cells")
    maybe_headers = rows.index[rows[0] == headings[0]]
    rows = rows.drop([line for line in maybe_headers if list(rows.loc[line]) == headings])
    if len(rows) and _is_units_row(rows.iloc[0]):
        headings = [f"{h} ({u})" if u else h for h, u in zip(headings, rows.iloc[0], strict=True)]
        rows = rows[1:]
        if len(rows) and not rows.iloc[0].str.contains(r"\d").any():  # a logger's Avg and Max
            rows = rows[1:]
    if len(rows) and words(rows.iloc[-1, 0]) in SUMMARIES:
        rows = rows[:-1]
    return headings, rows


def read_sheet(
    source: Path | Upload, patterns: Mapping[str, str], named: Mapping[str, str]
) -> Sheet:
    """The file's cells. Its header is the line that has most of the `patterns` and `named`."""
    label = source.name[:100] if isinstance(source, Upload) else str(source)
    largest = LARGEST_UPLOAD if isinstance(source, Upload) else LARGEST_FILE
    known = [*patterns.values(), *(re.escape(bare(h)) for h in named.values() if h)]
    try:
        content = _content(source, largest)
        if content.startswith(b"PAR1"):
            headings, rows = _from_parquet(content, largest)
        else:
            headings, rows = _from_text(content, largest, "|".join(known))
    except FAILURES as error:
        cause = str(getattr(error, "strerror", None) or error).strip().rpartition("C error: ")[2]
        cause = re.sub(r"Expected \d+ fields in (line \d+).*", r"\1 has too many cells", cause)
        raise InputError(f"Cannot read {label}: {cause[:200].rstrip('.')}.") from None
    if rows.empty:
        raise InputError(f"{label} has no rows under its header.")
    return Sheet(label, headings, rows, patterns, named)


def _is_units_row(cells: pd.Series) -> bool:
    """Data loggers and ERDDAP put the units on a line of their own."""
    texts = set(cells)
    if any(text.startswith("degree") for text in texts):
        texts.discard("1")  # CF's unit for a pure number
    if any(re.search(NUMBER_OR_DATE, text[:60]) for text in texts):
        return False
    return any(re.fullmatch(UNIT_WORDS, words(text)) for text in texts) or texts <= {"-", ""}
