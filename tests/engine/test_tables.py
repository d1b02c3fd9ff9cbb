import pandas as pd
import pytest

from finefield import InputError
from finefield.data.tables import read_stations

CLEAN = "lon,lat,value,time\n-106.5,38.75,10.5,2011-09-30\n-107,39,-2,2011-10-01\n"
EXPECTED = {"lon": [-106.5, -107], "lat": [38.75, 39], "value": [10.5, -2]}


def read(tmp_path, text, units="degC"):
    (tmp_path / "stations.csv").write_text(text, "utf-8", newline="")
    return read_stations(tmp_path / "stations.csv", units)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        "Stations of the Rockies\n\n" + CLEAN.replace("\n-107", "\n\n,,,\n-107"),
        CLEAN.replace("lon,lat,value,time", "Longitude,LAT,Temperature (°C),Date"),
        CLEAN.replace("2011-09-30", "30.09.2011").replace("2011-10-01", "01.10.2011"),
        CLEAN.replace("2011-09-30", "9/30/2011").replace("2011-10-01", "10/1/2011"),
        CLEAN.replace("2011-09-30", "30 Sep 2011").replace("2011-10-01", "20111001"),
    ],
)
def test_a_table_as_people_save_it_reads_like_the_clean_one(tmp_path, text):
    table = read(tmp_path, text)
    assert table.pop("time").tolist() == [pd.Timestamp(2011, 9, 30), pd.Timestamp(2011, 10, 1)]
    assert table.to_dict("list") == EXPECTED


def test_fahrenheit_is_converted(tmp_path):
    assert read(tmp_path, "lon,lat,value\n1,2,50\n", "°F")["value"].item() == pytest.approx(10)


@pytest.mark.parametrize(
    ("text", "units", "cause"),
    [
        (CLEAN, None, "--station-units"),
        ("", "degC", "no header"),
        ("lon,lat,value\n", "degC", "no rows"),
        (CLEAN.replace("10.5", "warm"), "degC", "line 2: cannot read 'warm'"),
        ("lon,lat,value,date\n1,2,3,01/02/2024\n", "degC", "day or the month first"),
        ("lon,lat,value,time\n1,2,3,12:00\n", "degC", "Write dates as"),
        ("lon,lat,tmax,tmin\n1,2,3,4\n", "degC", "both tmax and tmin"),
        ("lon,lat,value,elevation (ft)\n1,2,3,4\n", "degC", "metres"),
        ("lon,lat,value\n1,5,2,5,3,5\n", "degC", "Expected 3 fields"),
        ("lon;lat;value;height\n1;2;3;2.384\n", "degC", "whole metres"),
        (CLEAN + "-425,155,8.5,\n", "degC", "line 4.*leave totals out"),
        ("lon,lat,temp (F)\n1,2,50\n", "degC", "disagree"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(tmp_path, text, units, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text, units)
