"""The table of stations lists each one, with a prediction that its own reading had no part in."""

import numpy as np
import pandas as pd
import pytest

from finefield.experiments.roster import roster
from finefield.experiments.trial import Edits, Network, Table, Trial

REGION = (-107.5, 38.0, -105.0, 40.0)


@pytest.fixture(scope="module")
def trial(model, sample):
    return Trial(model, sample, 0, REGION)


def listed(trial, network, edits=None):
    edits = edits or Edits()
    return roster(trial.task(network, 0.5, edits), network, edits).rows


def test_every_station_is_listed_with_the_reason_it_was_not_used(trial):
    good = trial.stations(Network(1.0)).assign(time="2011-09-30")
    good["name"] = [f"S{n}" for n in range(len(good))]
    faults = {
        "Hot": {"value": 85.0},
        "Wrong": {"value": good["value"][1] + 15},
        "Far": {"lon": -90.0},
        "Late": {"time": "2011-10-02"},
        "Blank": {"value": np.nan},
    }
    bad = [good.iloc[n].to_dict() | {"name": k} | faults[k] for n, k in enumerate(faults)]
    table = Table.of(pd.concat([pd.DataFrame(bad), good[len(bad) :]], ignore_index=True))
    cell = tuple(listed(trial, table).set_index("name").loc["S9", ["row", "column"]].astype(int))
    rows = listed(trial, table, Edits(removed=(cell,))).set_index("name")
    assert len(rows) == len(good)
    assert rows["reason"][rows["reason"] != ""].to_dict() == {
        "Hot": "implausible value",
        "Wrong": "outlier",
        "Far": "outside the region",
        "Late": "at another time",
        "Blank": "incomplete",
        "S9": "removed by you",
    }
    assert rows.loc["Wrong", "predicted"] == pytest.approx(good["value"][1], abs=2)
    place = trial.inputs.grid.locate(good["lon"][:1].to_numpy(), good["lat"][:1].to_numpy())
    assert rows.loc["Hot", ["row", "column"]].tolist() == np.round(place).ravel().tolist()


def test_a_prediction_is_the_map_of_a_run_without_that_station(trial):
    stations = trial.stations(Network(0.7, noise=0.5))
    rows = listed(trial, Table.of(stations))
    assert (rows["reason"] == "").all()
    misses = []
    for number in (0, 5, 11):
        result = trial.downscale(stations.drop(number), method="kalman", members=1, obs_error=0.5)
        place = stations.loc[number, ["lon", "lat"]].to_dict()
        misses.append(
            result.posterior_mean.sel(place, method="nearest") - rows["predicted"][number]
        )
    assert np.abs(misses).max() < 0.1 < (rows["value"] - rows["predicted"]).abs().mean()


def test_a_stations_hours_are_one_row(trial):
    hours = pd.date_range("2011-09-30", periods=24, freq="h", tz="UTC")
    whole = pd.DataFrame({"name": "Whole", "lon": -106, "lat": 39, "time": hours})
    whole["value"] = np.where(hours.hour == 3, np.nan, 5 + hours.hour / 2)
    sparse = whole[:3].assign(name="Sparse", lon=-106.5)
    rows = listed(trial, Table.of(pd.concat([whole, sparse], ignore_index=True)))
    assert rows["name"].tolist() == ["Sparse", "Whole"]
    assert rows["reason"].tolist() == ["too few readings", ""] and rows["value"][1] == 16.5
