"""Makes this folder's data from a pretrained ResNet-18 and a photograph of a cat.

Needs `pip install timm scikit-image`. The weights come from the Hugging Face Hub.
"""

from pathlib import Path

import numpy as np
import timm
import torch
from numpy.typing import NDArray
from PIL import Image
from skimage import data
from timm.data import ImageNetInfo, create_transform, resolve_data_config

FOLDER = Path(__file__).parent

# x1, y1, x2, y2 in the 224x224 crop that the network sees.
BOXES = {
    "left eye": (42, 60, 98, 110),
    "right eye": (166, 80, 204, 123),
    "nose": (118, 170, 166, 204),
    "whiskers": (0, 158, 60, 220),
    "forehead": (100, 4, 172, 56),
}


def run_network() -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Returns the logits, and the third stage's feature map, whose stride is 16."""
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    preprocess = create_transform(**resolve_data_config(model=model))
    image = preprocess(Image.fromarray(data.chelsea())).unsqueeze(0)
    with torch.no_grad():
        last, (features,) = model.forward_intermediates(image, indices=[3])
        return model.forward_head(last).numpy(), features.numpy()


def quantize(real: NDArray[np.float32]) -> tuple[NDArray[np.uint8], np.float32, np.uint8]:
    """Spreads the values over 0 to 255, so that real = (q - zero point) * scale."""
    scale = np.float32((real.max() - real.min()) / 255)
    zero_point = np.uint8(np.round(-real.min() / scale))
    return np.clip(np.round(real / scale) + zero_point, 0, 255).astype(np.uint8), scale, zero_point


def main() -> None:
    logits, features = run_network()
    quantized, scale, zero_point = quantize(logits)
    np.save(FOLDER / "logits.npy", logits)
    np.save(FOLDER / "logits_uint8.npy", quantized)
    np.save(FOLDER / "logits_scale.npy", scale)
    np.save(FOLDER / "logits_zero_point.npy", zero_point)
    np.save(FOLDER / "map.npy", features)
    np.save(FOLDER / "boxes.npy", np.array([(0, *box) for box in BOXES.values()], np.float32))
    (FOLDER / "boxes.txt").write_text("".join(f"{name}\n" for name in BOXES))
    classes = (synonyms.split(",")[0] for synonyms in ImageNetInfo().label_descriptions())
    (FOLDER / "classes.txt").write_text("".join(f"{name}\n" for name in classes))


if __name__ == "__main__":
    main()
