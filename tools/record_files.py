"""Writes the sample files of the tests with NumPy, safetensors and pandas. Usage: FOLDER."""

import pathlib
import sys
import unittest.mock

import numpy as np
import pandas as pd
import safetensors.numpy
import safetensors.torch
import scipy.sparse
import torch

DTYPES = "bool uint8 int8 int16 int32 int64 float16 float32 float64".split()
COMPLEX = ["complex64", "complex128"]


def sample(dtype: str) -> np.ndarray:
    """The twin of file_sample() in tests/testthat/helper-files.R."""
    counts = np.arange(24).reshape(2, 3, 4)
    if dtype == "bool":
        return counts % 3 == 0
    if dtype in COMPLEX:
        return (counts - 5 + 1j * counts * counts).astype(dtype)
    if dtype.startswith("float"):
        return ((counts - 5) / 7).astype(dtype)
    return ((counts - 12 * (dtype != "uint8")) * (np.iinfo(dtype).max // 24)).astype(dtype)


def write_npy(folder: pathlib.Path) -> None:
    for dtype in DTYPES + COMPLEX:
        x = sample(dtype)
        np.save(folder / f"{dtype}.npy", x)
        np.save(folder / f"{dtype}-fb.npy", np.asfortranarray(x.astype(x.dtype.newbyteorder(">"))))
    for version in (2, 3):
        with open(folder / f"version-{version}.npy", "wb") as file:
            np.lib.format.write_array(file, sample("float32"), (version, 0))
    others = {
        "fortran": np.asfortranarray(sample("float32")),
        "scalar": np.float64(2.5),
        "vector": np.array([np.nan, -np.inf, -0.0]),
        "empty": np.zeros((0, 3), "int16"),
        "uint16": np.array([[0, 1], [2**15, 2**16 - 1]], "uint16"),
        "uint32-fb": np.asfortranarray(np.array([[0, 1], [2**31, 2**32 - 1]], ">u4")),
        "uint64": np.array([0, 2**63 - 1], "uint64"),
        "uint64-large": np.array([1, 2**63], "uint64"),
        "text": np.array([["a", ""], ["é中\U0001f600", "Ā b"]]),
        "text-fb": np.asfortranarray(np.array([["a", ""], ["é中\U0001f600", "Ā b"]], ">U3")),
        "bytes": np.array([b"\xff\x00a"]),
        "dates": np.array(["2020-01-02"], "datetime64[D]"),
        "object": np.array([None]),
        "records": np.zeros(1, [("a", "i4")]),
    }
    for name, x in others.items():
        np.save(folder / f"{name}.npy", x)
    arrays = {"x": sample("int16"), "é/z": np.asfortranarray(sample("complex64"))}
    np.savez(folder / "archive.npz", sample("bool"), **arrays)
    np.savez_compressed(folder / "compressed.npz", sample("bool"), **arrays)
    scipy.sparse.save_npz(folder / "sparse.npz", scipy.sparse.csr_matrix([[0, 1.5], [2, 0]]))
    np.savez(folder / "mixed.npz", x=sample("int16"), notes=np.array([None]))
    # With the records that an archive of over 4 GB has.
    with unittest.mock.patch("zipfile.ZIP64_LIMIT", 1):
        np.savez_compressed(folder / "wide.npz", sample("bool"), **arrays)


def write_safetensors(folder: pathlib.Path) -> None:
    tensors = {dtype: sample(dtype) for dtype in DTYPES}
    safetensors.numpy.save_file(tensors, folder / "all.safetensors", {"note": 'é "quoted"\n'})
    others = {
        "brain": torch.tensor([[1.0, -2.5], [3e38, 2.0**-130]], dtype=torch.bfloat16),
        "scalar": torch.tensor(7),
        "empty": torch.zeros(0, 3),
        "uint16": torch.tensor([1, 2**16 - 1], dtype=torch.uint16),
        "uint32": torch.tensor([1, 2**32 - 1], dtype=torch.uint32),
        "uint64": torch.tensor([1, 2**63 - 1], dtype=torch.uint64),
        "large": torch.tensor([2**63], dtype=torch.uint64),
        "tiny": torch.zeros(2, dtype=torch.float8_e4m3fn),
    }
    safetensors.torch.save_file(others, folder / "others.safetensors")


def write_text(folder: pathlib.Path) -> None:
    values = np.array([[1.5, np.nan, -3], [4, 5e-7, np.inf]])
    pd.DataFrame(values).to_csv(folder / "pandas-numbered.csv")
    pd.DataFrame(values, ["x", "y"], list("abc")).to_csv(folder / "pandas-named.csv")
    np.savetxt(folder / "savetxt.csv", values, header="a b c")
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16)[::13]
    lines = (np.format_float_scientific(x, unique=True) for x in halves)
    (folder / "float16-digits.txt").write_text("\n".join(lines) + "\n")


for write in (write_npy, write_safetensors, write_text):
    pathlib.Path(sys.argv[1]).mkdir(exist_ok=True)
    write(pathlib.Path(sys.argv[1]))
