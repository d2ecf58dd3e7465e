"""Writes expected.npz: what PyTorch and torchvision give for the guides' inputs."""

from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import interpolate
from torchvision.ops import batched_nms, box_convert, roi_align

EXAMPLES = Path(__file__).resolve().parents[2] / "client/examples"

# The error that `resize` and `roi_align` may have, as a share of the map's largest magnitude.
BILINEAR_TOLERANCE = 1e-4


def load(name: str) -> torch.Tensor:
    return torch.from_numpy(np.load(EXAMPLES / f"{name}.npy"))


def classify() -> dict[str, torch.Tensor]:
    steps = load("resnet/logits_uint8").double() - load("resnet/logits_zero_point")
    probabilities = (steps * load("resnet/logits_scale")).softmax(-1)
    values, indices = probabilities.sort(descending=True, stable=True)
    return {"values": values[:, :5], "indices": indices[:, :5]}


def segment() -> dict[str, torch.Tensor]:
    """`tied_mask` has the runner-up where the two best classes are too close to tell apart."""
    maps = load("coffee/class_maps")
    logits, classes = interpolate(maps, size=(400, 600), mode="bilinear").topk(2, dim=1)
    tied = logits[:, 0] - logits[:, 1] <= 2 * BILINEAR_TOLERANCE * maps.abs().max()
    mask, runner_up = classes.to(torch.uint8).unbind(1)
    return {"mask": mask, "tied_mask": torch.where(tied, runner_up, mask)}


def detect() -> dict[str, torch.Tensor]:
    anchors = load("coffee/head")[0].T
    anchors = anchors[anchors[:, 4:].amax(1) > 0.25]
    scores, classes = anchors[:, 4:].max(1)
    boxes = box_convert(anchors[:, :4], "cxcywh", "xyxy")
    rows = torch.column_stack([torch.zeros_like(scores), boxes, scores, classes])
    detections = rows[batched_nms(boxes, scores, classes, iou_threshold=0.45)]
    feature_map = load("coffee/map")
    return {
        "detections": detections,
        "features": roi_align(feature_map, detections[:, :5], 7, 0.0625, aligned=True),
        "features_tolerance": BILINEAR_TOLERANCE * feature_map.abs().max(),
    }


def main() -> None:
    arrays = {name: tensor.numpy() for name, tensor in (classify() | segment() | detect()).items()}
    np.savez_compressed(Path(__file__).with_name("expected.npz"), **arrays)


if __name__ == "__main__":
    main()
