"""netCDF-4 files of plain arrays. They are HDF5, whose dimension scales name the axes."""

import io
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..limits import STORED_BYTES, check_limit

type Variables = Mapping[str, tuple[tuple[str, ...], np.ndarray]]  # each with its dimensions
_NO_VARIABLE = "This is a netCDF dimension but not a netCDF variable.{:10d}"


def to_netcdf(groups: Mapping[str, Variables], attributes: Mapping[str, Any]) -> memoryview:
    """Return the file's bytes. It is built in memory, since HDF5 does not survive a full disk.

    This takes a third of the time of h5netcdf, which is what lets a short run afford a checkpoint.
    """
    import h5py

    with h5py.File(buffer := io.BytesIO(), "w", track_order=True) as file:
        # Texts of a free length are kept in a heap. If that is damaged, HDF5 reads it for ever.
        file.attrs.update(
            {k: np.bytes_(v) if isinstance(v, str) else v for k, v in attributes.items()}
        )
        for path, variables in groups.items():
            _add(file if path == "/" else file.create_group(path, track_order=True), variables)
    return buffer.getbuffer()


def _add(group: Any, variables: Variables) -> None:
    scales: dict[str, Any] = {}
    for name, (dimensions, values) in variables.items():
        data = group.create_dataset(name, data=values)
        # HDF5's own checksum passes a block of zeros, and does not cover where a block lies.
        group.attrs[f"crc32_{name}"] = np.int64(_checksum(values))
        for axis, (dimension, size) in enumerate(zip(dimensions, values.shape, strict=True)):
            if dimension == name:
                data.make_scale(name)
                scales[name] = data
                continue
            if dimension not in scales:
                scales[dimension] = group.create_dataset(dimension, (size,), ">f4")
                scales[dimension].make_scale(_NO_VARIABLE.format(size))
            if len(scales[dimension]) != size:
                raise ValueError(f"Shape {values.shape} of {name} does not fit the other arrays.")
            data.dims[axis].attach_scale(scales[dimension])


def _checksum(values: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)


class Contents:
    def __init__(self, file: Any, path: Path, size: int) -> None:
        self._file, self.path, self._size, self.attributes = file, path, size, file.attrs

    def __contains__(self, name: str) -> bool:
        return name in self._file

    def __getitem__(self, name: str) -> np.ndarray:
        data = self._file[name]
        if data.nbytes > self._size or data.external or data.is_virtual or data.file != self._file:
            raise ValueError(f"{name} is not within the file")
        values, expected = data[...], self.attributes.get(f"crc32_{name}")
        if not data.fletcher32 and expected != _checksum(values):
            raise ValueError(f"{name} fails its checksum")
        return values


@contextmanager
def open_netcdf(path: Path) -> Iterator[Contents]:
    import h5py

    check_limit(f"The bytes in {path}", size := path.stat().st_size, STORED_BYTES)
    with path.open("rb") as raw, h5py.File(raw, "r") as file:
        yield Contents(file, path, size)
