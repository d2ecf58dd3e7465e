"""nms through an unmodified tritonclient, against ONNX Runtime's NonMaxSuppression."""

import numpy as np
import pytest
from calls import onnx_result, tensors
from tritonclient.utils import InferenceServerException


def crowd(count):
    """Boxes round a few objects, as cx, cy, w, h, and scores with no ties.

    Coordinates are whole, so that both sides work out the same areas exactly.
    """
    random = np.random.default_rng(0)
    objects = random.integers([0, 0, 30, 30], [640, 640, 150, 150], (40, 4))
    boxes = random.choice(objects, count) + random.integers(-14, 15, (count, 4))
    return boxes.astype(np.float32), (random.permutation(count) / count).astype(np.float32)


def corners(boxes):
    centres, sizes = np.hsplit(boxes, 2)
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


def onnx_nms(boxes, scores, iou_threshold, score_threshold=-1, max_output=2**31, **attributes):
    """`scores` has a row for each class, and the result goes by class."""
    limits = np.int64([max_output]), np.float32([iou_threshold]), np.float32([score_threshold])
    inputs = boxes[np.newaxis], np.atleast_2d(scores)[np.newaxis], *limits
    return onnx_result("NonMaxSuppression", *inputs, **attributes)[:, 2]


def assert_indices(result, expected):
    np.testing.assert_array_equal(result.as_numpy("indices"), expected, strict=True)


# ONNX's IoU threshold is a float32, so these are exact in that type.
@pytest.mark.parametrize(
    "attributes",
    [
        {"iou_threshold": 0.5},
        {"iou_threshold": 0},
        {"iou_threshold": 0.75, "score_threshold": 0.6},
        {"iou_threshold": 0.25, "max_output": 10},
        {"iou_threshold": 0.5, "score_threshold": 1},
    ],
    ids=str,
)
def test_attributes_as_parameters(client, attributes):
    boxes, scores = crowd(2000)
    boxes = corners(boxes)
    result = client.infer("nms", tensors(boxes=boxes, scores=scores), parameters=attributes)
    assert_indices(result, onnx_nms(boxes, scores, **attributes))


def test_boxes_by_their_centres(client):
    boxes, scores = crowd(700)
    model = "nms(iou_threshold=0.5, box_format=cxcywh)"
    result = client.infer(model, tensors(scores=scores, boxes=boxes))
    assert_indices(result, onnx_nms(boxes, scores, 0.5, center_point_box=1))


def test_classes(client):
    boxes, scores = crowd(1500)
    boxes = corners(boxes)
    classes = np.arange(len(scores)) % 5
    inputs = tensors(boxes=boxes, scores=scores, classes=classes)
    kept = onnx_nms(boxes, np.where(classes == np.c_[:5], scores, -np.inf), 0.5)
    assert_indices(client.infer("nms(iou_threshold=0.5)", inputs), kept[np.argsort(-scores[kept])])


def test_a_nan_is_refused(client):
    boxes, scores = crowd(10)
    scores[7] = np.nan
    with pytest.raises(InferenceServerException, match="scores") as error:
        client.infer("nms(iou_threshold=0.5)", tensors(boxes=corners(boxes), scores=scores))
    assert error.value.status() == "StatusCode.INVALID_ARGUMENT"
