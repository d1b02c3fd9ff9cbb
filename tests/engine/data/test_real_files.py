"""Files as users download them give their true value, or name the fact that is missing."""

import netCDF4
import numpy as np
import pytest
import xarray as xr

from finefield import InputError
from finefield.data import fields, times
from finefield.data.grids import grid_of
from finefield.data.reading import open_field
from finefield.data.resampling import onto

CORNWALL = "cornwall-2018-05/"
GRIDS = "formats/grids/"


def opened(shared, pattern, *arguments, **facts):
    return fields.canonical(open_field(shared / pattern, *arguments, **facts), pattern)


def value_at(field, lon, lat, units, date=None):
    if "time" in field.dims:
        field = field[times.dates_of(field).index(date) if date else 0]
    row, column = (round(float(n)) for n in grid_of(field).locate(np.array(lon), np.array(lat)))
    return fields.read_values(field[row : row + 1, column : column + 1], units, "").item()


@pytest.mark.parametrize(
    ("pattern", "date", "lon", "lat", "kelvin"),
    [
        (GRIDS + "era5-2mt-*.grib", "2019-03-01", -10, 58, 282.425),
        (CORNWALL + "*instant.nc", "2018-05-01 12:00", -5, 50.25, 285.279),
        (CORNWALL + "era5_*.nc", "2018-05-01 12:00", -5, 50.25, 285.279),
        (GRIDS + "tas_EUR-11_*.nc", None, 8.268, 48.956, 277.225),
        (GRIDS + "tas_Amon_*.nc", "2006-12-16 12:00", -78.75, 46.045, 273.389),
    ],
)
def test_a_file_gives_its_published_value(shared, pattern, date, lon, lat, kelvin):
    field = opened(shared, pattern)
    assert value_at(field, lon, lat, "K", date) == pytest.approx(kelvin, abs=2e-3)


@pytest.mark.parametrize(
    ("pattern", "quantity", "name", "units", "scale"),
    [
        ("era5_2t_1.nc", "temperature", "t2m", "K", 1),
        ("era5_1995*.nc", "temperature", "t2m", "K", 1),
        ("sel_era5_invariant.nc", "height", "z", "m", 1 / 9.80665),
        ("sel_era5_invariant.nc", "land", "lsm", "1", 1),
        ("tasmax_day_HadGEM2*.nc", "temperature", "tasmax", "K", 1),
        ("pr_day_EC-Earth3*.nc", "precipitation", "pr", "mm", 86400),
        ("pr_NAM-22*.nc", "precipitation", "pr", "mm", 86400),
        ("AORC_TMP*.nc4", "temperature", "TMP_2maboveground", "K", 1),
    ],
)
def test_a_files_largest_value_is_where_netcdf4_has_it(
    shared, pattern, quantity, name, units, scale
):
    with netCDF4.Dataset(next((shared / GRIDS).glob(pattern))) as file:
        values = file[name][:]
        *step, row, column = np.unravel_index(values.argmax(), values.shape)
        lat, lon = (file[n if n in file.variables else n[:3]][:] for n in ("latitude", "longitude"))
    place = (lon[row, column], lat[row, column]) if lat.ndim == 2 else (lon[column], lat[row])
    field = opened(shared, GRIDS + pattern, quantity)
    found = value_at(field[step[0]] if step else field, *place, units)
    assert found == pytest.approx(scale * values.max(), rel=1e-5)


def test_the_whole_aorc_grid_is_read_in_mm(shared):
    field = opened(shared, GRIDS + "AORC_1.1_APCP*", "precipitation")
    strips = (fields.read_values(field[:, n : n + 1500], "mm", "") for n in range(0, 4201, 1500))
    assert max(np.nanmax(strip) for strip in strips) == pytest.approx(35.7, abs=1e-4)


def test_a_lambert_grib_is_placed_as_eccodes_places_it(shared):
    field = opened(shared, GRIDS + "blend*.grib2")
    import eccodes

    with next((shared / GRIDS).glob("blend*")).open("rb") as file:
        message = eccodes.codes_grib_new_from_file(file)
    # Rows alternate in direction, and this is an even one, which runs as the coordinates do.
    cell = 800 * 2345 + 700
    lon, lat, kelvin = (
        eccodes.codes_get_array(message, key)[cell] for key in ("longitudes", "latitudes", "values")
    )
    assert value_at(field, lon, lat, "K") == pytest.approx(kelvin, abs=1e-3)
    assert times.dates_of(field) == ["2025-09-01 01:00"]
    odd, even = field.values[801], field.values[800]
    assert np.nanmean(np.abs(odd - even)) < 0.5


def test_a_zipped_raster_needs_its_units_and_then_equals_its_netcdf_twin(shared):
    with pytest.raises(InputError, match="units="):
        opened(shared, GRIDS + "PRISM*.zip")
    field = opened(shared, GRIDS + "PRISM*.zip", units="degC", start="1981-01-01")
    twin = opened(shared, "conus/train/prism_tasmin.nc")[0]
    assert times.dates_of(field) == ["1981-01-01"]
    assert np.nanmax(np.abs(onto(field, twin, "").values - twin.values)) < 0.0051


def test_a_file_of_wind_lists_its_variables_and_its_two_versions_merge(shared):
    with pytest.raises(InputError, match=r"grids are: u100, v100.*variable="):
        opened(shared, GRIDS + "2020_2021.nc")
    wind = opened(shared, GRIDS + "2020_2021.nc", None, variable="u100")
    versions = xr.load_dataset(shared / GRIDS / "2020_2021.nc")["u100"]
    np.testing.assert_allclose(wind[:, ::-1], versions.max("expver"), rtol=1e-6)


def test_geotiffs_give_their_dates_and_units_or_ask_for_them(shared):
    field = opened(shared, CORNWALL + "tasmax1km.tif")
    assert (field.attrs["units"], times.dates_of(field)[30]) == ("degC", "2018-05-31 12:00")
    assert float(field[0].max()) == pytest.approx(13.483093)
    facts = {"units": "mm", "start": "1983-01-01"}
    with pytest.raises(InputError, match="step="):
        opened(shared, "valparaiso-1983/CHIRPS5km.tif", "precipitation", **facts)
    rain = opened(shared, "valparaiso-1983/CHIRPS5km.tif", "precipitation", step="1D", **facts)
    assert times.dates_of(rain)[-1] == "1983-08-31"


@pytest.mark.parametrize(
    ("pattern", "quantity", "inside"),
    [
        (CORNWALL + "tasmax_rcp85*.nc", "temperature", (-5, 50.2)),
        (CORNWALL + "orog*.nc", "height", (-5, 50.2)),
        ("rain/gridded_precip.nc", "precipitation", (9, 47)),
        ("rain/pr_hourly*.nc", "precipitation", (4.6, 45.3)),
        ("iberia-cordex/pr_*historical*.nc", "precipitation", (-3.7, 40.4)),
        ("oregon-2000/tmmx*.nc", "temperature", (-119, 43)),
    ],
)
def test_a_file_with_quirky_labels_lies_where_it_belongs(shared, pattern, quantity, inside):
    grid = grid_of(opened(shared, pattern, quantity))
    assert grid.holds(*grid.locate(*np.array(inside)))
    assert not grid.holds(*grid.locate(*np.array(inside) + 20))
