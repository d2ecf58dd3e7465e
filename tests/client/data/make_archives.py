"""Writes the .npz files beside this script, with NumPy."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
SAVERS: dict[str, Callable[..., None]] = {"stored": np.savez, "compressed": np.savez_compressed}

for name, save in SAVERS.items():
    save(
        HERE / f"{name}.npz",
        x=np.asfortranarray(np.array([[-1, 2, -3], [4, -5, 6]], dtype=">f8")),
        boxes=np.array([[0, 0, 9, 9], [0, 0, 9, 8]], dtype=np.int64),
        scores=np.array([0.2, 0.7], dtype=np.float32),
        objects=np.array([None], dtype=object),
        **{"a ramp": np.arange(500, dtype=np.int16)},
    )
np.savez(HERE / "unnamed.npz", np.array([1.5, -2], dtype=np.float32))
