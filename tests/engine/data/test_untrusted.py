"""An uploaded grid reads as it would from disk, and can reach no other file."""

import gzip
import zipfile
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import rasterio
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from finefield import InputError, open_field
from finefield.data import untrusted
from finefield.data.untrusted import plain_name, vetted

PLACE = {"crs": "EPSG:4326", "transform": rasterio.Affine(0.1, 0, 5, 0, -0.1, 47)}
VRT = """<VRTDataset rasterXSize="4" rasterYSize="4"><SRS>EPSG:4326</SRS>
<GeoTransform>5, 0.1, 0, 47, 0, -0.1</GeoTransform><VRTRasterBand dataType="Float32" band="1">
<SimpleSource><SourceFilename>{}</SourceFilename></SimpleSource></VRTRasterBand></VRTDataset>"""


def raster(path, value, side=4, driver="GTiff", **options):
    profile = {"count": 1, "dtype": "float32"} | PLACE | options
    with rasterio.open(path, "w", driver, side, side, **profile) as file:
        file.write(np.full((4, 4), value, "f4"), 1, window=((0, 4), (0, 4)))
    return path


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


@pytest.fixture
def vet(tmp_path):
    (tmp_path / "safe").mkdir()
    return lambda *paths: vetted(list(paths), tmp_path / "safe")


@pytest.mark.parametrize("name", ["a.vrt", "a.tif", "a.asc", "a.bil", "a.nc", "a.grib"])
@pytest.mark.parametrize("packing", ["none", "zip", "gzip"])
def test_a_vrt_is_refused_under_any_name_and_packing(tmp_path, vet, name, packing):
    text, path = VRT.format(raster(tmp_path / "private.tif", 777)), tmp_path / name
    path.write_text(text)
    if packing == "zip":
        path = zipped(tmp_path / "a.zip", {name: text})
    elif packing == "gzip":
        (path := tmp_path / f"{name}.gz").write_bytes(gzip.compress(text.encode()))
    if name[2:] in ("vrt", "asc", "bil"):  # as a file on disk, it does show the other one
        assert open_field(path, None).values.max() == 777
    with pytest.raises(InputError, match=name[:2]):
        vet(path)


def test_tags_and_sidecars_that_name_other_files_are_dropped(tmp_path, vet):
    private, own = raster(tmp_path / "private.tif", 777), raster(tmp_path / "own.tif", 5)
    with rasterio.open(own, "r+") as file:
        file.update_tags(ns="OVERVIEWS", OVERVIEW_FILE=str(private))
        file.update_tags(ns="SUBDATASETS", SUBDATASET_1_NAME=str(private))
    members = {"../own.tif": own.read_bytes(), "own.tif.ovr": VRT.format(private)}
    (copy,) = vet(zipped(tmp_path / "a.zip", members | {"own.tif.msk": VRT.format(private)}))
    assert copy == tmp_path / "safe" / "own.tif"
    assert b"private" in own.read_bytes() and b"private" not in copy.read_bytes()
    assert (open_field(copy, None).values == 5).all()


@pytest.mark.parametrize("way", ["link", "storage", "virtual", "circle"])
def test_hdf5_may_not_refer_to_other_files(tmp_path, vet, way):
    private = str(tmp_path / "private.h5")
    with h5py.File(private, "w") as file:
        file["tas"] = np.ones(4)
    with h5py.File(tmp_path / "a.nc", "w") as file:
        inner = file.create_group("inner")
        if way == "link":
            inner["tas"] = h5py.ExternalLink(private, "tas")
        elif way == "storage":
            inner.create_dataset("tas", (4,), "f4", external=[(private, 0, 16)])
        elif way == "virtual":
            (layout := h5py.VirtualLayout((4,), "f8"))[:] = h5py.VirtualSource(private, "tas", (4,))
            inner.create_virtual_dataset("tas", layout)
        else:
            inner["outer"] = file["/"]
    with pytest.raises(InputError, match=r"refers to other files|contain each other"):
        vet(tmp_path / "a.nc")


def test_small_files_that_decode_to_too_much_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(untrusted, "LARGEST_DECODED", 1 << 20)
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("x", 10**9)
        file.createVariable("x", "f8", ["x"], zlib=True, chunksizes=[1000])
    (tmp_path / "a.gz").write_bytes(gzip.compress(bytes(2 << 20)))
    sparse = raster(tmp_path / "a.tif", 1, 2000, tiled=True, sparse_ok=True, compress="deflate")
    archive = zipped(tmp_path / "a.zip", {f"{n}.nc": bytes(400_000) for n in range(3)})
    for path in (tmp_path / "a.nc", tmp_path / "a.gz", sparse, archive):
        assert path.stat().st_size < 50_000
        (folder := tmp_path / path.suffix).mkdir()
        with pytest.raises(InputError, match="decodes to over 1 MiB"):
            vetted([path], folder)
        assert not list(folder.iterdir())


@pytest.mark.parametrize(
    "name",
    [
        "cornwall-2018-05/dtmm.tif",
        "cornwall-2018-05/tasmax1km.tif",
        "cornwall-2018-05/data_stream-oper_stepType-instant.nc",
        "cornwall-2018-05/era5_-7_-3_49.5_51.5_may_2018.nc",
        "formats/grids/era5-2mt-2019-03-uk.grib",
        "formats/grids/PRISM_*_bil.zip",
    ],
)
def test_real_files_read_the_same_once_vetted(shared, vet, name):
    path = next(shared.glob(name))
    quantity = "temperature" if path.suffix == ".nc" else None
    (copy,) = vet(path)
    ours, theirs = (open_field(each, quantity) for each in (copy, path))
    np.testing.assert_array_equal(ours, theirs)
    assert ours.attrs.get("units") == theirs.attrs.get("units")
    for dim in theirs.dims:
        xr.testing.assert_allclose(ours[dim].variable, theirs[dim].variable)


def test_grib_counts_as_it_is_decoded(shared, vet, monkeypatch):
    path = shared / "formats/grids/era5-2mt-2019-03-uk.grib"
    decoded = 4 * open_field(path).size
    assert path.stat().st_size < decoded - 1
    monkeypatch.setattr(untrusted, "LARGEST_DECODED", decoded - 1)
    with pytest.raises(InputError, match="decodes to over"):
        vet(path)


@given(st.text())
def test_a_plain_name_stays_in_its_folder(name):
    path = Path("folder", plain_name(name))
    assert path.parent == Path("folder") and not path.name.startswith(".")
    assert len(path.name.encode()) <= 255 and not set(path.name) & set("*?[<:\0")
