"""Stores vectors in fewer bits."""

import numpy as np

from w2v.errors import FormatError, SettingsError

DTYPES = ("float32", "float16", "int8")


def check_dtype(dtype: str, format: str) -> None:
    if dtype not in DTYPES:
        raise SettingsError(f"dtype is one of {', '.join(DTYPES)}, not {dtype!r}.")
    if dtype != "float32" and format in ("binary", "fasttext"):
        raise SettingsError(
            f"The {format} format holds only float32. For {dtype}, choose parquet, text or model2vec. "
            "--limit makes any format smaller."
        )


def quantized(matrix: np.ndarray, dtype: str) -> tuple[np.ndarray, np.ndarray | None]:
    """The matrix in this type. In int8 each row has its own scale, by which it is to be multiplied."""
    if dtype == "int8":
        scales = np.abs(matrix).max(axis=1) / 127
        return np.rint(matrix / np.where(scales > 0, scales, 1)[:, None]).astype(np.int8), scales
    if dtype == "float16" and np.abs(matrix).max(initial=0) > np.finfo(np.float16).max:
        raise FormatError("Some numbers are too large for float16. Use int8 or float32.")
    return matrix.astype(dtype, copy=False), None


def rounded(matrix: np.ndarray, dtype: str) -> np.ndarray:
    """The matrix with only as many decimals as this type would keep, for the formats that are text."""
    if dtype == "float32":
        return matrix
    digits = 3 if dtype == "float16" else 2
    largest = np.abs(matrix).max(axis=1, keepdims=True).astype(np.float64)
    steps = 10.0 ** (np.floor(np.log10(np.where(largest > 0, largest, 1))) - digits)
    return (np.rint(matrix / steps) * steps).astype(np.float32)
