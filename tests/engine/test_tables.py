import argparse
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from finefield import InputError
from finefield.app.cli import flag_of
from finefield.app.commands import station_flags
from finefield.data.tables import Hints, Upload, read_stations
from finefield.variables import PRECIPITATION, TEMPERATURE

CLEAN = "lon,lat,value,time\n-106.5,38.75,10.5,2011-09-30\n-107,39,-2,2011-10-01\n"
EXPECTED = {"lon": [-106.5, -107], "lat": [38.75, 39], "value": [10.5, -2]}
PLACES = "Code;Town;Lat;Lon;Height (ft)\n007;A;38,75;-106,5;1000\nb;B;39;-107;2000\n"


def read(text, units="degC", places=None, variable=TEMPERATURE, **hints):
    places = places and Upload("places.csv", places.encode())
    upload = Upload("mine.csv", text.encode())
    return read_stations(upload, Hints(units, **hints), variable=variable, places=places)


def read_by_flags(line, variable=TEMPERATURE):
    parser = argparse.ArgumentParser()
    station_flags.add_flags(parser)
    return station_flags.read(parser.parse_args(shlex.split(line)), variable)


def timed(*stamps, heading="time", **hints):
    text = f"lon,lat,value,{heading}\n" + "".join(f"1,2,3,{stamp}\n" for stamp in stamps)
    return [str(stamp)[:16] for stamp in read(text, **hints)["time"]]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").strip(),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "# " + CLEAN.replace(",", "   "),
        CLEAN.replace("0\n", "0,\n").replace("1\n", "1,\n"),
        "Station data, by date\n\n" + CLEAN.replace("\n-107", "\n\n,,,\n-107") + "Source: us\n",
        CLEAN.replace("\n-107", "\nlon,lat,value,time\n# moved, 2011\n-107"),
        CLEAN.replace("time\n", "time\ndegrees_east,degrees_north,degree_C,UTC\n"),
        CLEAN.replace("lon,lat,value,time", "Longitude,LAT,Air Temperature (°C),Date"),
        CLEAN.replace("lon", "Longitude (°W)").replace("\n-10", "\n10"),
        CLEAN.replace("-106.5,38.75", "106.5° W,38.75N"),
        CLEAN.replace("time", "Year,Month,Day")
        .replace("2011-09-", "2011,9,")
        .replace("-10-", ",10,"),
        CLEAN.replace("2011-09-30", "30.09.2011").replace("2011-10-01", "01.10.2011"),
        CLEAN.replace("2011-09-30", "9/30/2011").replace("2011-10-01", "10/1/2011"),
        CLEAN.replace("2011-09-30", "30 Sep 2011").replace("2011-10-01", "20111001"),
    ],
)
def test_a_table_as_people_save_it_reads_like_the_clean_one(text):
    table = read(text)
    assert table.pop("time").tolist() == [pd.Timestamp(2011, 9, 30), pd.Timestamp(2011, 10, 1)]
    assert table.to_dict("list") == EXPECTED


@pytest.mark.parametrize(
    ("text", "places"),
    [
        (
            "station,date,temp\n7,2011-09-30,1\nB,2011-09-30,2\n7,2011-10-01,3\nB,2011-10-01,M\n",
            PLACES,
        ),
        ("date,007,b,Notes\n-,-,-,-\n2011-09-30,1,2,checked\n2011-10-01,3,,\nTotal,4,2,\n", PLACES),
        (",007,b\n2011-09-30,1,2\n2011-10-01,3,-9999\n", PLACES),
        (
            "id,7,b\nlon,-106.5,-107\nlat,38.75,39\nelev,304.8,609.6\n2011-09-30,1,2\n2011-10-01,3,\n",
            None,
        ),
        ("lon,lat,elev,2011-09-30,2011-10-01\n-106.5,38.75,304.8,1,3\n-107,39,609.6,2,\n", None),
    ],
)
def test_long_and_wide_tables_hold_the_same_observations(text, places):
    table = read(text, places=places).sort_values(["time", "lat"])
    expected = [[-106.5, 38.75, 304.8], [-107, 39, 609.6]] * 2
    np.testing.assert_allclose(table[["lon", "lat", "elevation"]], expected)
    np.testing.assert_array_equal(table["value"], [1, 2, 3, np.nan])
    assert table["time"].dt.day.tolist() == [30, 30, 1, 1]


def test_a_station_without_a_place_keeps_its_row_and_is_named():
    table = read("date,b,lost\n2011-09-30,1,2\n", places=PLACES)
    np.testing.assert_array_equal(table["lon"], [-107, np.nan])
    assert "lacks 1 station(s): lost" in table.attrs["notes"][0]


@pytest.mark.parametrize(
    ("heading", "cell", "units", "variable", "value"),
    [
        ("value", "50", "°F", TEMPERATURE, 10),
        ("value", "283.15", "K", TEMPERATURE, 10),
        ("value", "-99", "tenths of degC", TEMPERATURE, -9.9),
        ("value", "-999", "0.1 degC", TEMPERATURE, np.nan),
        ("TMAX (0.1 °C)", "72", None, TEMPERATURE, 7.2),
        ("tmpf", "50", None, TEMPERATURE, 10),
        ("Rain in mm", "2", None, PRECIPITATION, 2),
        ("precip_in", "2", None, PRECIPITATION, 50.8),
        ("PRCP", "999", "0.1mm", PRECIPITATION, 99.9),
        ("PRCP", "T", "inch", PRECIPITATION, 0),
        ("p01i", "0.0001", None, PRECIPITATION, 0),
    ],
)
def test_units_and_codes_give_the_true_value(heading, cell, units, variable, value):
    table = read(f"lon,lat,{heading}\n1,2,{cell}\n", units, variable=variable)
    assert table["value"].item() == pytest.approx(value, abs=1e-5, nan_ok=True)


def test_an_error_is_converted_as_a_difference():
    assert read("lon,lat,value,error\n1,2,50,1.8\n", "degF")["error"].item() == pytest.approx(
        1, 1e-5
    )


def test_times_are_moved_to_utc_and_dates_are_not():
    stamps = "2024-07-01 12:00", "2024-01-01 24:00", "2024-07-01T12:00-05:00", "2024-07-01"
    assert timed(*stamps, "2024-10-27 02:30", time_zone="Europe/Zurich") == [
        *("2024-07-01 10:00", "2024-01-01 23:00", "2024-07-01 17:00", "2024-07-01 00:00", "NaT")
    ]
    assert timed("1/2/2024 7:05 PM", time_zone="UTC-5", date_order="mdy") == ["2024-01-03 00:05"]
    assert timed("1/2/24", "1-Feb-98", date_order="dmy") == ["2024-02-01 00:00", "1998-02-01 00:00"]
    assert timed("2024070113", "2024-07-01 13:00 UTC+2") == ["2024-07-01 13:00", "2024-07-01 11:00"]
    assert timed("20240701,730", "20240701,9", "20240701,", heading="Date,Time") == [
        *("2024-07-01 07:30", "2024-07-01 09:00", "NaT")
    ]


def test_one_element_is_read_and_flagged_readings_are_not_used():
    text = "ID,DATE,ELEMENT,DATA_VALUE,Q_FLAG\n" + "".join(
        f"b,2011093{row}\n" for row in ("0,TMAX,105,", "0,PRCP,3,", "0,TMAX,505,X", "0,TMIN,1,")
    )
    table = read(text, "0.1 degC", PLACES, value="tmax")
    np.testing.assert_array_equal(table["value"], [10.5, np.nan])
    assert "1 reading(s) that failed" in table.attrs["notes"][0]
    assert read(text, "0.1 mm", PLACES, PRECIPITATION)["value"].item() == pytest.approx(0.3)
    with pytest.raises(InputError, match=r"TMAX, PRCP, TMIN.*value="):
        read(text, places=PLACES)


@pytest.mark.parametrize(
    ("text", "hints"),
    [
        ('lon,lat,TMAX,TMAX_ATTRIBUTES\n1,2,3,"H,,W,2400"\n1,2,4,",I,W"\n', {}),
        ("lon,lat,temp,temp_Quality_Code\n1,2,3,5\n1,2,4,3\n", {"good_flags": ["1", "5"]}),
        ("lon,lat,temp\n1,2,3\n1,2,-88.0\n", {"missing": ["-88"]}),
    ],
)
def test_only_good_readings_are_kept(text, hints):
    np.testing.assert_array_equal(read(text, **hints)["value"], [3, np.nan])


def test_a_running_total_counts_only_at_the_end_of_its_hour():
    rows = ("00:51,1", "01:10,2", "01:51,3", "01:55,0.2")
    text = "station,valid,p01m\n" + "".join(f"ORD,2010-10-23 {row}\n" for row in rows)
    table = read(text, None, variable=PRECIPITATION, at=(-88, 42))
    np.testing.assert_array_equal(table["value"], [1, np.nan, 3, np.nan])


@pytest.mark.parametrize(
    ("text", "hints", "cause"),
    [
        (CLEAN, {"units": None}, "units="),
        (CLEAN, {"units": "mm"}, "cannot hold temperature"),
        ("", {}, "no header"),
        ("PK\3\4\0\0", {}, "not a table in plain text"),
        ("x" * (17 << 20), {}, "over 16 MiB"),
        ("lon,lat,value" + ",x" * 9000 + "\n" * 9000, {}, "cells"),
        ("lon,lat,value\n", {}, "no rows"),
        (CLEAN[:-13], {}, "cut short"),
        (CLEAN.replace("10.5", "warm"), {}, "line 2: cannot read 'warm'"),
        (CLEAN.replace("10.5", "T"), {}, "cannot read 'T'"),
        ("lon,lat,value,date\n1,2,3,01/02/2024\n", {}, "date_order="),
        ("lon,lat,value,date\n1,2,3,13/02/2024\n", {"date_order": "mdy"}, "date_order="),
        ("lon,lat,value,time\n1,2,3,12:00\n", {}, "Write dates as"),
        ("lon,lat,value,time\n1,2,3,2011-09\n1,2,3,2011-09-30\n", {}, "Write dates as"),
        ("lon,lat,value,time (local)\n1,2,3,2024-03-31 02:30\n", {}, "time_zone="),
        ("lon,lat,value,time\n1,2,3,2024-03-31 02:30\n", {"time_zone": "Europe/Rome"}, "skipped"),
        ("lon,lat,value,time\n1,2,3,2024-03-31 02:30\n", {"time_zone": "../Mars"}, "unknown"),
        ("lon,lat,tmax,tmin\n1,2,3,4\n", {}, "tmax and tmin.*value="),
        ("lon,lat,value,qc\n1,2,3,0\n", {}, "good_flags="),
        ("lon,lat,value\n1,5,2,5,3,5\n", {}, "line 2 has too many cells"),
        ("A title\nlon,lat,value\n1,2,3\n1,2,3,5\n", {}, "line 4 has too many cells"),
        ("lon;lat;value;height\n1;2;3;2.384\n", {}, "Is that mark decimal"),
        ('lon,lat,value,height\n1,2,3,"3,030"\n2,2,3,"2,182.5"\n', {}, "Is that mark decimal"),
        ("lon,lat,value,date\n1,2,3,13/02/24\n", {}, "date_order="),
        (CLEAN + "-425,155,8.5,\n", {}, "line 4.*leave totals out"),
        ("date,b (°F)\n2011-09-30,50\n", {"places": PLACES}, "disagree"),
        ("lon,lat,temp (F)\n1,2,50\n", {}, "disagree"),
        ("lon,lat,value,unit\n1,2,5,C\n1,2,50,F\n", {"units": None}, "disagree"),
        (CLEAN, {"columns": {"elevation": "z"}}, "has only lon, lat"),
        ("station,temp\na,1\nb,2\n", {"at": (1, 2)}, "several stations"),
        ("station,temp\nz,1\n", {"places": PLACES}, "No station"),
        ("station,temp\nb,1\n", {"places": PLACES + "b;B;40;-107;0\n"}, "several places for b"),
    ],
    ids=lambda value: str(value)[:30].encode("unicode_escape").decode(),
)
def test_an_ambiguous_table_is_refused_with_the_cause(text, hints, cause):
    with pytest.raises(InputError, match=cause):
        read(text, **hints)


@given(
    st.lists(st.tuples(st.integers(-1800, 1800), st.integers(-900, 900)), min_size=1, max_size=5),
    st.permutations(["lon", "lat", "value"]),
    st.sampled_from([(",", "."), (";", ","), ("\t", ","), ("|", "."), (" ", ".")]),
)
def test_any_order_and_separator_gives_back_what_was_written(rows, order, marks):
    table = pd.DataFrame(rows, columns=["lon", "lat"]).eval("value = lat / 2") / 16
    table["value"] = (table["value"] * 4).round() / 4
    text = table[list(order)].to_csv(index=False, sep=marks[0], decimal=marks[1])
    np.testing.assert_array_equal(read(text), table)


@given(st.integers(0, len(CLEAN)), st.text(',;"\n\r#-.:/ 019TMé', max_size=6))
def test_a_damaged_table_is_read_or_refused_but_never_crashes(at, damage):
    try:
        assert {"lon", "lat", "value"} <= set(read(CLEAN[:at] + damage + CLEAN[at:]))
    except InputError as error:
        assert "mine.csv" in str(error)


# The file; what it lacks, as a flag and its value, in the order asked; and a true reading.
REAL = [
    (
        "ogd-smn_zer_h_recent.csv",
        ["value tre200h0", "units degC", "places ogd-smn_meta_stations.csv"],
        ("ZER", "2025-01-01 00:00", -2.6, 46.03),
    ),
    ("asos_ORD.txt", ["at -87.93 41.96"], ("ORD", "2010-10-23 00:51", 13.3, 41.96)),
    ("asos_NL_2020-05-23.txt", ["places {airports}"], ("EHVL", "2020-05-23 00:12", 13.0, 53.25)),
    (
        "Seattle2014.csv",
        ["value TMAX", "units '0.1 degC'", "at -122.31 47.44"],
        ("GHCND:USW00024233", "2014-01-01", 7.2, 47.44),
    ),
    (
        "death_valley_2021_full.csv",
        ["value TMAX", "units degF", "at -116.87 36.46 -59"],
        ("USC00042319", "2021-01-01", 21.7, 36.46),
    ),
    (
        "testdata_with_gaps.csv",
        ["units degC", "places demo_metadatafile.csv"],
        ("vlinder01", "2022-10-04 00:00", 9.3, 50.98),
    ),
    ("ghcnd_4stations_1981-01.csv", ["value TMIN_degC"], ("USW00093721", "1981-01-31", -10, 39.17)),
    (
        "ghcnd_7stations_2026-06.csv",
        ["value TMAX_degC"],
        ("USW00014839", "2026-06-10", 28.3, 42.95),
    ),
]


@pytest.mark.parametrize(("file", "facts", "truth"), REAL, ids=[case[0] for case in REAL])
def test_a_real_file_asks_for_each_missing_fact_and_then_gives_its_true_value(
    shared, tmp_path, monkeypatch, file, facts, truth
):
    monkeypatch.chdir(shared / "formats" / "stations")
    (tmp_path / "airports.csv").write_text("stid,lat,lon\nEHVL,53.25,4.92\n")
    line = f"--stations {file}"
    for fact in facts:
        with pytest.raises(InputError) as refusal:
            read_by_flags(line)
        assert f"--station-{fact.split()[0]}" in refusal.value.worded(flag_of)
        line += " --station-" + fact.format(airports=tmp_path / "airports.csv")
    row = read_by_flags(line).set_index(["name", "time"]).sort_index().loc[[truth[:2]]]
    assert [row["value"].item(), row["lat"].item()] == pytest.approx(truth[2:], abs=0.05)


def test_the_valparaiso_gauges_are_read_from_their_wide_table(shared, monkeypatch):
    monkeypatch.chdir(shared / "valparaiso-1983")
    line = "--stations stations_daily_mm.csv --station-units mm"
    with pytest.raises(InputError, match="places="):
        read_by_flags(line, PRECIPITATION)
    table = read_by_flags(line + " --station-places stations_meta.csv", PRECIPITATION)
    wide = pd.read_csv("stations_daily_mm.csv", index_col="date")
    ours = table.pivot(index="time", columns="name", values="value")
    np.testing.assert_allclose(ours[wide.columns], wide, rtol=1e-6)
    assert set(table.query("name == 'P330030'")["lat"]) == {-33.655}


def test_the_manuals_examples_are_read():
    page = (Path(__file__).parents[2] / "docs" / "stations.md").read_text("utf-8")
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL))
    exec(blocks["python"], names := {})
    assert names["table"]["value"][0] == read(blocks["csv"])["value"][0] == pytest.approx(18.3)
