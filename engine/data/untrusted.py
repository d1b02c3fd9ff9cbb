"""Grids from strangers. Each must be whole in itself, and bounded in size once it is decoded.

GDAL and HDF5 follow a file's references to other files, which would show a visitor the server's.
"""

import math
import re
import shutil
import tempfile
import warnings
import zipfile
from pathlib import Path
from typing import IO

import netCDF4
from xarray.backends.netCDF4_ import NETCDF4_PYTHON_LOCK

from finefield.data.formats import COMPRESSIONS, FORMATS, head_of
from finefield.errors import InputError

LARGEST_DECODED = 512 << 20  # bytes, of all the files that are vetted together
MOST_MEMBERS = 400  # of a ZIP archive
TEXT_BYTES = 256  # what HDF5's values of variable length count as
# GDAL's drivers for rasters that their first bytes do not identify.
DRIVERS = {".asc": "AAIGrid", ".hgt": "SRTMHGT", ".bil": "EHdr", ".bip": "EHdr", ".bsq": "EHdr"}
SIDECARS = (".hdr", ".prj", ".tfw")  # others, such as .ovr and .aux.xml, can name more files
CLASSIC = (b"CDF\x01", b"CDF\x02", b"CDF\x05")  # after any other start, NetCDF looks for HDF5
REFERS = "it refers to other files. Save it as one whole file"


def plain_name(name: str) -> str:
    """A name for a file in one folder, which no library takes for a path, a pattern or XML."""
    return re.sub(r"[^\w.,+() -]", "_", re.split(r"[/\\]", name)[-1])[-60:].strip(". ") or "file"


class _Allowance:
    """How many more bytes may come out of some files."""

    def __init__(self) -> None:
        self.left = LARGEST_DECODED

    def spend(self, size: int) -> None:
        self.left -= size
        if self.left < 0:
            raise ValueError(
                f"it decodes to over {LARGEST_DECODED >> 20} MiB. "
                "Cut it to the place and dates needed"
            )

    def copy(self, source: IO[bytes], path: Path) -> None:
        with source, path.open("xb") as target:
            while block := source.read(1 << 20):
                self.spend(len(block))
                target.write(block)


def _unpack(path: Path, folder: Path, allowance: _Allowance) -> None:
    """Put a file in a folder, or its contents if it is an archive."""
    head, name = head_of(path), plain_name(path.name)
    if head.startswith(FORMATS["ZIP"][1]):
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            if len(members) > MOST_MEMBERS:
                raise ValueError(f"it holds over {MOST_MEMBERS} files")
            for member in members:
                allowance.copy(archive.open(member), folder / plain_name(member.filename))
    elif openers := [opener for start, opener in COMPRESSIONS.items() if head.startswith(start)]:
        allowance.copy(openers[0](path), folder / re.sub(r"(?<=.)\.(gz|bz2)$", "", name))
    else:
        allowance.copy(path.open("rb"), folder / name)


def _check_hdf5(path: Path, allowance: _Allowance) -> None:
    """With h5py, as the NetCDF library follows links while it opens a file."""
    import h5py

    with h5py.File(path) as file:
        links: dict[str, object] = {}
        file.visititems_links(links.__setitem__)
        if not all(isinstance(link, h5py.HardLink) for link in links.values()):
            raise ValueError(REFERS)
        items = [file[name] for name in links]
        groups = [file["/"], *(item for item in items if isinstance(item, h5py.Group))]
        if len(set(groups)) < len(groups):  # NetCDF would follow them in a circle
            raise ValueError("its groups contain each other")
        for array in (item for item in items if isinstance(item, h5py.Dataset)):
            if array.external or array.is_virtual:
                raise ValueError(REFERS)
            each = TEXT_BYTES if array.dtype.kind == "O" else max(4, array.dtype.itemsize)
            allowance.spend(each * max(array.size or 0, math.prod(array.chunks or ())))


def _check_classic(path: Path, allowance: _Allowance) -> None:
    with NETCDF4_PYTHON_LOCK, netCDF4.Dataset(path) as file:
        for array in file.variables.values():
            allowance.spend(math.prod(array.shape) * max(4, array.dtype.itemsize))


def _check_grib(path: Path, allowance: _Allowance) -> None:
    from finefield.data.grib import count_values  # ecCodes is slow to import

    allowance.spend(4 * count_values(path))


def _rewrite_raster(path: Path, driver: str, copy: Path, allowance: _Allowance) -> None:
    """As a GeoTIFF of its values, place and plain tags. Other tags can name further files."""
    import rasterio

    with rasterio.open(path, driver=driver) as source:
        if source.transform.is_identity:
            raise ValueError("it is a picture that does not say where it lies")
        cells = max(math.prod(source.shape), math.prod(source.block_shapes[0]))
        each = 8 if source.dtypes[0].endswith("64") else 4
        allowance.spend(each * cells * source.count)
        with rasterio.open(copy, "w", **source.meta | {"driver": "GTiff"}) as target:
            target.write(source.read())
            if rasterio.enums.MaskFlags.per_dataset in source.mask_flag_enums[0]:
                target.write_mask(source.read_masks(1))
            target.scales, target.offsets = source.scales, source.offsets
            target.units = [units or "" for units in source.units]
            for band in (0, *source.indexes):
                tags = source.tags(band)
                kept = ("date_time", "units", "unit", "standard_name", "cell_methods")
                target.update_tags(band, **{key: tags[key] for key in tags if key.lower() in kept})


def _admit(path: Path, folder: Path, allowance: _Allowance) -> None:
    """Put a checked copy of a grid in a folder. Any other file is passed over."""
    if path.suffix.lower() in (".ovr", ".msk"):  # TIFFs that only go with another
        return
    head = head_of(path)
    checks = {(b"\x89HDF",): _check_hdf5, CLASSIC: _check_classic, (b"GRIB",): _check_grib}
    check = next((check for start, check in checks.items() if head.startswith(start)), None)
    is_tiff = head.startswith(FORMATS["a raster"][1])
    if check:
        check(path, allowance)
        shutil.move(path, folder)
    elif driver := "GTiff" if is_tiff else DRIVERS.get(path.suffix.lower()):
        with tempfile.TemporaryDirectory(dir=folder) as apart:
            for sidecar in path.parent.iterdir():
                if sidecar.stem == path.stem and sidecar.suffix.lower() in SIDECARS:
                    shutil.copy(sidecar, apart)
            _rewrite_raster(Path(shutil.move(path, apart)), driver, folder / path.name, allowance)


def vetted(paths: list[Path], folder: Path) -> list[Path]:
    """Copies of the grids in some files, in the empty `folder`, that are safe to open.

    Raises:
        InputError: for a file that refers to another, is too large, or holds no grid.
    """
    unpacked, packed, decoded = folder / ".unpacked", _Allowance(), _Allowance()
    unpacked.mkdir()
    path = paths[0]
    try:
        for path in paths:
            _unpack(path, unpacked, packed)
        with warnings.catch_warnings(action="ignore"):
            for path in sorted(unpacked.iterdir()):
                _admit(path, folder, decoded)
    except Exception as error:  # each library has error types of its own
        cause = (str(error) or type(error).__name__).splitlines()[0]
        cause = re.sub(rf"{re.escape(str(folder))}[/\\][^/\\]+[/\\]", "", cause)
        raise InputError(f"Cannot read {path.name}: {cause.rstrip('.')}.") from None
    finally:
        shutil.rmtree(unpacked)
    if not (copies := sorted(folder.iterdir())):
        raise InputError(
            f"{paths[0].name} holds no grid in NetCDF, GRIB, GeoTIFF, BIL or ASCII. "
            "A VRT is not taken, as it refers to other files."
        )
    return copies
