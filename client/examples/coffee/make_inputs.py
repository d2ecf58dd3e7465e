"""Makes this folder's data from a pretrained DETR, a pretrained ResNet-18 and a photograph.

Needs `pip install timm transformers scikit-image`. The weights come from the Hugging Face Hub.
"""

from pathlib import Path

import numpy as np
import timm
import torch
from skimage import data
from timm.data import ImageNetInfo
from torchvision.transforms.functional import normalize, to_tensor
from transformers import DetrForObjectDetection, DetrImageProcessor

FOLDER = Path(__file__).parent
DETR = "facebook/detr-resnet-50"
DECODER_LAYERS = 3
MAP_CHANNELS = 8
MASK_CLASSES = ["dining table", "espresso", "cup", "wooden spoon"]


def run_detr() -> torch.Tensor:
    """Lays out the first decoder layers' predictions as a YOLOv8 head, [1, 4 + classes, anchors].

    Each layer finds the objects anew, so together they give the near-duplicates that NMS removes.
    """
    photograph = data.coffee()
    height, width, _ = photograph.shape
    detr = DetrForObjectDetection.from_pretrained(DETR, auxiliary_loss=True).eval()
    inputs = DetrImageProcessor.from_pretrained(DETR)(images=photograph, return_tensors="pt")
    queries = detr.model(**inputs).intermediate_hidden_states[:DECODER_LAYERS].flatten(0, 2)
    boxes = detr.bbox_predictor(queries).sigmoid() * torch.tensor([width, height, width, height])
    scores = detr.class_labels_classifier(queries).softmax(-1)[:, :-1]  # The last is "no object".
    return torch.cat([boxes, scores], dim=1).T.unsqueeze(0)


def run_resnet() -> tuple[torch.Tensor, torch.Tensor]:
    """Returns class activation maps, whose stride is 32, and a feature map, whose stride is 16."""
    resnet = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    mean, deviation = resnet.pretrained_cfg["mean"], resnet.pretrained_cfg["std"]
    image = normalize(to_tensor(data.coffee()), mean, deviation).unsqueeze(0)
    last, (features,) = resnet.forward_intermediates(image, indices=[3])
    logits = resnet.fc(last.movedim(1, -1)).movedim(-1, 1)
    names = [synonyms.split(",")[0] for synonyms in ImageNetInfo().label_descriptions()]
    return logits[:, [names.index(name) for name in MASK_CLASSES]], features[:, :MAP_CHANNELS]


def main() -> None:
    with torch.no_grad():
        class_maps, features = run_resnet()
        head = run_detr()
    for name, tensor in {"class_maps": class_maps, "map": features, "head": head}.items():
        np.save(FOLDER / f"{name}.npy", tensor.contiguous().numpy())


if __name__ == "__main__":
    main()
