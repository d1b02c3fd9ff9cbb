"""Each station reading gets an interval, and is matched to the coarse field's intervals."""

import numpy as np
import pandas as pd
import xarray as xr

from finefield.data import times
from finefield.data.station_report import Fate
from finefield.data.times import DAY, HOUR
from finefield.errors import InputError, Option

# The share of a period that a station's readings must cover to give its statistic.
LEAST_COVERAGE = {"sum": 0.99, "mean": 0.8, "maximum": 0.8, "minimum": 0.8}
CLEARLY = 1.5  # a length of time this many times shorter or longer than another is not the same
SHORTEST_MONTH = 28 * DAY
STEADY, FEWEST_STEADY = 0.9, 5  # the share of a station's gaps that are alike, and their number
LONGEST_SAMPLE = 6 * HOUR  # readings further apart miss a day's extremes
SECOND = pd.Timedelta(seconds=1)


def _seconds(stamps: pd.Series) -> pd.Series:
    return (stamps.astype("datetime64[us]").dt.round("s") - pd.Timestamp(0, unit="s")) / SECOND


def _in_zone(seconds: pd.Series, zone: str) -> pd.Series:
    """What the zone's clocks show at these moments."""
    stamps = pd.to_datetime(seconds, unit="s", utc=True)
    return _seconds(stamps.dt.tz_convert(times.zone(zone)).dt.tz_localize(None))


def _real_seconds(field: xr.DataArray, seconds: np.ndarray) -> np.ndarray:
    """The same dates in the stations' calendar. A model's 30 February matches no station."""
    if field["time"].dtype.kind == "M":
        return seconds.astype(float)
    texts = [stamp.isoformat() for stamp in times.to_stamps(seconds, field)]
    return _seconds(pd.to_datetime(pd.Series(texts), format="ISO8601", errors="coerce")).to_numpy()


def _containing(moments: pd.Series, begins: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The step whose [begin, end) holds each moment, or -1."""
    order = np.argsort(begins)
    step = order[(np.searchsorted(begins[order], moments, "right") - 1).clip(0)]
    return np.where((begins[step] <= moments) & (moments < ends[step]), step, -1)


def _nearest(moments: pd.Series, stamps: np.ndarray, window: float) -> np.ndarray:
    """The step whose stamp is nearest to each moment, or -1 if none is within the window."""
    order = np.argsort(stamps)
    step = order[np.searchsorted((stamps[order][1:] + stamps[order][:-1]) / 2, moments, "right")]
    return np.where(np.abs(moments - stamps[step]) <= window, step, -1)


def _cadences(moments: pd.Series, stations: pd.Series) -> pd.DataFrame:
    """For each station the `usual` time between its readings, and whether it keeps it `steady`."""
    gaps = moments.sort_values().groupby(stations).diff()
    gaps = gaps[gaps > 0]
    on_time = (gaps == gaps.groupby(stations).transform("median")).groupby(stations)
    steady = (on_time.mean() >= STEADY) & (on_time.size() >= FEWEST_STEADY)
    return pd.DataFrame({"usual": gaps.groupby(stations).median(), "steady": steady})


def _intervals(table: pd.DataFrame, period: float, is_sum: bool, zone: str) -> pd.DataFrame:
    """When each row was read and what it covers, in seconds, beside a field of this period.

    `moment` is in UTC and `local` in the field's zone. `clock` gives the reading its date: it is
    the table's own clock, or else the field's. `length` is the `stated` one, or else a guess.
    """
    given = table.reindex(columns=["period", "clock_time", "statistic", "unzoned"])
    rows = table[["station", "value"]].assign(
        moment=_seconds(table["time"]),
        stated=pd.to_timedelta(given["period"]) / SECOND,
        unzoned=given["unzoned"].eq(True),
        has_statistic=given["statistic"].notna(),
    )
    stations, moments = rows["station"], rows["moment"]
    # Blank rows are readings that are missing, unless the others keep a steady pace without them.
    filled = _cadences(moments[rows["value"].notna()], stations)
    usual = filled["usual"][filled["steady"]].combine_first(_cadences(moments, stations)["usual"])
    cadence, usual_cadence = stations.map(usual).fillna(usual.median()), usual.median()
    rows["cadence"] = stations.map(filled["usual"])

    def only_midnights(seconds: pd.Series) -> pd.Series:
        return ~stations.isin(stations[seconds % DAY > 0]) & ~(cadence * CLEARLY < DAY)

    rows["local"] = moments.where(rows["unzoned"], _in_zone(moments, zone))
    fields_clock = moments.where(only_midnights(moments), rows["local"])
    rows["clock"] = _seconds(pd.to_datetime(given["clock_time"])).fillna(fields_clock)
    rows["date_only"] = only_midnights(rows["clock"])

    single_days = (period < DAY * CLEARLY) | (cadence < min(period / CLEARLY, SHORTEST_MONTH))
    if period >= SHORTEST_MONTH:  # a month is dated by its first, middle or last day
        dates = pd.to_datetime(rows["clock"], unit="s").dt
        single_days |= ~(dates.day.isin([1, 14, 15, 16, 17]) | dates.is_month_end)
    length = cadence.mask(rows["date_only"] & single_days, DAY)
    if not is_sum and usual_cadence * CLEARLY < DAY:
        # Among hourly stations, one that reports once a day does not give that day's statistic.
        rare = ~rows["has_statistic"] & ~rows["date_only"] & (cadence * CLEARLY > DAY)
        length = length.mask(rare, usual_cadence)
    return rows.assign(length=rows["stated"].fillna(length))


def _classified(rows: pd.DataFrame, period: float, statistic: str | None) -> pd.DataFrame:
    """With how each reading is matched: as a `part` of a step, `by_date`, or else by nearness.

    `overlapping` marks totals that come at a `cadence` shorter than their length, as when the last
    24 hours' rain is given every hour. `at` is a moment inside the reading's interval.
    """
    is_sum, is_point = statistic == "sum", statistic in (None, "point")
    length, shorter = rows["length"], rows["length"] * CLEARLY < period
    usual = rows.groupby("station")["stated"].transform("median")
    overlapping = (usual > rows["cadence"] * CLEARLY) & ~rows["date_only"] & (length <= period)
    overlapping &= is_sum
    part = (shorter | overlapping | (usual * CLEARLY < period)) & (not is_point)
    of_a_day = rows["date_only"] | (rows["has_statistic"] & ~shorter) | (not is_point)
    by_date = of_a_day & ~part & (period * CLEARLY >= DAY)
    stamped_at_end = rows["stated"].notna() | is_sum
    at = rows["moment"].mask(stamped_at_end, rows["moment"] - 0.5)
    at = at.mask((length * CLEARLY > DAY) & ~overlapping, rows["clock"] // DAY * DAY + DAY / 2)
    return rows.assign(part=part, by_date=by_date, overlapping=overlapping, at=at)


def _check_daily(rows: pd.DataFrame, days: np.ndarray, is_sum: bool) -> None:
    """Totals of weeks, and any statistic of months, often come with plain dates."""
    dates = np.unique(rows["clock"][rows["by_date"] & rows["stated"].isna()].dropna() // DAY)
    gaps, stamps = np.diff(dates), pd.to_datetime(dates, unit="D")
    if len(dates) < 3 or gaps.min() < 5 or np.ptp(gaps) > 3 or set(dates) == set(days // DAY):
        return
    if is_sum or (gaps.max() <= 31 and (stamps.is_month_start | stamps.is_month_end).all()):
        raise InputError(
            f"The stations have one reading every {np.median(gaps):.0f} days, and the coarse field "
            "is of days. Give daily readings, or if each is of one day, say so with ",
            Option("period", "stations", "1D"),
            ".",
        )


def _check_usable(rows: pd.DataFrame, period: float, steps: int, needs_statistic: bool) -> None:
    """Refuse a table that cannot be matched to the field without a further fact."""
    rows = rows[rows["moment"].notna()]
    if rows.empty:
        return
    if period * CLEARLY < DAY and steps > 1 and rows["date_only"].all():
        cause = "The stations have dates without hours, and the coarse field several times a day. "
        remedy = "Reduce it to days with ", Option("daily"), ", or choose one time with "
        raise InputError(cause, *remedy, Option("dates"), ".")
    if (rows["stated"] > period * CLEARLY).all():
        raise InputError(
            f"Each station reading covers {rows['stated'].min() / HOUR:g} hours or more, and each "
            f"coarse value {period / HOUR:g}. Give readings that are no longer than its values, or "
            "say how long those are with ",
            Option("step", "coarse"),
            ".",
        )
    if needs_statistic and (rows["length"] * CLEARLY < period).any():
        raise InputError(
            "The stations have several readings for each of the coarse field's times, and it does "
            "not say what its values are. Give ",
            Option("statistic"),
            ": mean, maximum, minimum or point.",
        )
    if (rows["unzoned"] & ~rows["date_only"] & ~rows["by_date"]).any():
        cause = "The stations' times name no zone, and their hours matter here. Give "
        raise InputError(cause, Option("time_zone", "stations"), ", such as UTC or Europe/Zurich.")


def _covered(parts: pd.DataFrame, shortest: float) -> pd.Series:
    """How many seconds of its step each row's station covers.

    Frequent readings often come in bursts, so they are counted in slots of `shortest` seconds.
    """
    slot = parts["at"].mask(parts["length"] < shortest, parts["at"] // shortest)
    repeated = parts[["station", "step"]].assign(slot=slot).duplicated()
    seconds = parts["length"].clip(lower=shortest).mask(repeated, 0)
    return seconds.groupby([parts["station"], parts["step"]]).transform("sum")


def _fates(rows: pd.DataFrame, period: float, statistic: str | None) -> pd.Series:
    """For classified rows, each with its `step` and that step's `begin`, `end` and `target`."""
    is_sum, stated = statistic == "sum", rows["stated"]
    too_long = (rows["length"] if is_sum and period * CLEARLY < DAY else stated) > period * CLEARLY
    began = rows["moment"].mask(rows["date_only"], rows["clock"] + DAY) - stated
    goes_by_date = ((stated == DAY) | (stated >= SHORTEST_MONTH)) & (period > DAY * CLEARLY)
    began_before = rows["part"] & ~goes_by_date & (began < rows["begin"] - HOUR) & is_sum
    # Of overlapping totals, only those that follow one another up to the step's end count.
    out_of_turn = (rows["end"] - rows["moment"]) % rows["length"] >= rows["cadence"]
    faults = {
        Fate.INCOMPLETE: rows["moment"].isna(),
        Fate.AT_ANOTHER_TIME: (rows["step"] < 0) | (rows["overlapping"] & out_of_turn),
        Fate.OVER_ANOTHER_PERIOD: too_long | began_before,
    }
    fate = pd.Series(np.select(list(faults.values()), list(faults), Fate.USED), rows.index)
    usable = rows[(fate == Fate.USED) & rows["value"].notna()]

    if len(parts := usable[usable["part"]]):
        covered = _covered(parts, 1 if is_sum else min(HOUR, period / 24))
        sparse = covered < LEAST_COVERAGE[str(statistic)] * (parts["end"] - parts["begin"])
        if statistic in ("maximum", "minimum"):
            samples = ~parts["has_statistic"] & (parts["length"] * CLEARLY < DAY)
            sparse |= samples & (parts["length"] > LONGEST_SAMPLE)
        fate[parts.index[sparse]] = Fate.TOO_FEW_READINGS
    near = usable[~usable["part"] & ~usable["by_date"]]
    apart = (near["moment"] - near["target"]).abs()
    further = apart > apart.groupby([near["station"], near["step"]]).transform("min")
    fate[near.index[further]] = Fate.AT_ANOTHER_TIME
    return fate.astype(np.int8)


def schedule(
    table: pd.DataFrame,
    coarse: xr.DataArray,
    statistic: str | None,
    window: float,
    zone: str = "UTC",
) -> pd.DataFrame:
    """Match readings to the coarse field's steps.

    Args:
        table: The columns time, value and station (a number), and those of `read_stations` that
            say more about the time.
        coarse: A dated field.
        statistic: What its values are, or None if nothing says.
        window: How many seconds a reading may lie from a time.
        zone: That of the field's days.

    Returns:
        For each row its `step`, its `fate`, its `length` in seconds, whether it is only a `part` of
        its step, and the hour of that step (in a month, the day) as its `group`.
    """
    may_be_daily = "period" in coarse.coords or not (times.seconds_of(coarse) % DAY).any()
    if "period" not in coarse.coords:  # a lone field, or days far apart
        coarse = times.with_periods(coarse, DAY)
    stamps = times.seconds_of(coarse)
    now, days = _real_seconds(coarse, stamps), _real_seconds(coarse, times.days_of(coarse) * DAY)
    begins, ends = (edge + now - stamps for edge in times.spans_of(coarse))
    period, is_sum = float(np.median(coarse["period"].values)), statistic == "sum"
    rows = _classified(_intervals(table, period, is_sum, zone), period, statistic)
    needs_statistic = statistic is None and may_be_daily and period * CLEARLY >= DAY
    _check_usable(rows, period, len(now), needs_statistic)

    targets, over_a_day = ends if is_sum else now, period > DAY * CLEARLY
    containing = _containing(rows["at"], begins, ends)
    nearest = _nearest(rows["moment"], targets, window)
    step = np.where(rows["part"] | rows["by_date"], containing, nearest)
    if rows["by_date"].any() and not over_a_day:
        _check_daily(rows, days, is_sum)
        day = _containing(rows["clock"], days, days + DAY)
        if times.has_bounds(coarse):  # a reading taken as one of the field's days ends serves it
            local_ends = _in_zone(pd.Series(ends), zone).to_numpy()
            at_an_end = (rows["local"] - np.nanmin(local_ends) + window) % DAY <= 2 * window
            stands_for_a_date = rows["clock"] % DAY < HOUR
            just_ended = _nearest(rows["local"], local_ends, window)
            day = np.where(at_an_end & ~stands_for_a_date, just_ended, day)
        step = np.where(rows["by_date"], day, step)
    rows = rows.assign(step=step, begin=begins[step], end=ends[step], target=targets[step])
    return rows[["step", "length", "part"]].assign(
        fate=_fates(rows, period, statistic), group=rows["at"] // (DAY if over_a_day else HOUR)
    )
