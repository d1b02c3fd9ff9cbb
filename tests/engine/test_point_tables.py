"""Tables of the places at which a result gives values."""

import argparse

import pytest

from finefield.app.commands import station_flags
from finefield.data.tables import Upload, read_points
from finefield.errors import InputError, Option


def read(text):
    return read_points(Upload("places.csv", text.encode()))


def test_points_are_read_as_a_spreadsheet_saves_them():
    table = read("My huts\nID;Name;Breite;Länge;Höhe (ft)\n1;Hut;46,5;7,25;1000\n2;;46;7;-9999\n")
    assert table.loc[0].to_dict() == {"lon": 7.25, "lat": 46.5, "elevation": 304.8, "name": "Hut"}
    assert table.loc[1, ["elevation", "name"]].isna().all()
    assert list(read("lon,lat\n7,46\n")) == ["lon", "lat"]


@pytest.mark.parametrize(
    ("text", "option"),
    [
        ("x,y\n7,46\n", Option("columns", "points", "lon=HEADING")),
        ("lon,lat,alt\n7,46,high\n", Option("missing", "points")),
    ],
)
def test_a_remedy_is_about_the_points(text, option):
    with pytest.raises(InputError) as caught:
        read(text)
    assert caught.value.options == [option]


def test_the_flags_describe_the_points(tmp_path):
    (path := tmp_path / "places.csv").write_text("town,x,y,z\nA,7,46,1000\nB,8,47,-1\n")
    station_flags.add_point_flags(parser := argparse.ArgumentParser())
    facts = ["--points-columns", "lon=x", "lat=y", "elevation=z", "--points-elevation-units", "ft"]
    flags = [*facts, "--points", str(path), "--points-missing", "-1"]
    table = station_flags.read_points(parser.parse_args(flags))
    assert table.fillna(0).to_numpy().tolist() == [[7, 46, 304.8, "A"], [8, 47, 0, "B"]]
    assert station_flags.read_points(parser.parse_args([])) is None
    with pytest.raises(InputError, match="Name it with --points"):
        station_flags.read_points(parser.parse_args(facts))
