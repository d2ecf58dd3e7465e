"""top_k, argmax, roi_align and resize, against ONNX Runtime."""

import numpy as np
import pytest
from calls import normal, onnx_result, onnx_results, tensors


def with_ties(*shape):
    """ONNX also gives a tie to the lower index."""
    return np.round(normal(*shape) * 4)


def assert_equal(result, name, expected):
    np.testing.assert_array_equal(result.as_numpy(name), expected, strict=True)


def assert_interpolated(y, expected, x):
    np.testing.assert_allclose(y, expected, rtol=0, atol=1e-4 * np.abs(x).max(), strict=True)


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize(("k", "axis"), [(1, -1), (5, -1), (300, -1), (3, 0), (21, 1)])
def test_top_k(client, k, axis, largest):
    x = with_ties(5, 21, 1000)
    values, indices = onnx_results(
        "TopK", ["values", "indices"], x, np.int64([k]), axis=axis, largest=largest
    )
    parameters = {"k": k, "axis": axis, "largest": largest}
    result = client.infer("top_k", tensors(x=x), parameters=parameters)
    assert_equal(result, "values", values)
    assert_equal(result, "indices", indices)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_argmax(client, axis):
    x = with_ties(5, 21, 1000)
    result = client.infer(f"argmax(axis={axis})", tensors(x=x))
    assert_equal(result, "indices", onnx_result("ArgMax", x, axis=axis, keepdims=0))


@pytest.mark.parametrize("sampling_ratio", [0, 2])
@pytest.mark.parametrize(("aligned", "mode"), [(True, "half_pixel"), (False, "output_half_pixel")])
def test_roi_align(client, aligned, mode, sampling_ratio):
    x = normal(2, 8, 25, 34)
    rois = np.float32(
        [
            [0, 10.5, 20.25, 300, 200],
            [1, 0, 0, 543, 399],
            [1, 100, 50, 107, 59],
            [0, 500, 350, 700, 600],
            [1, -90, -70, 60, 40],
        ]
    )
    shared = {"spatial_scale": 0.0625, "sampling_ratio": sampling_ratio}
    expected = onnx_result(
        "RoiAlign",
        x,
        rois[:, 1:],
        rois[:, 0].astype(np.int64),
        output_height=7,
        output_width=5,
        coordinate_transformation_mode=mode,
        **shared,
    )
    result = client.infer(
        "roi_align(pooled_h=7, pooled_w=5)",
        tensors(x=x, rois=rois),
        parameters={"aligned": aligned, **shared},
    )
    assert_interpolated(result.as_numpy("y"), expected, x)


@pytest.mark.parametrize(("height", "width"), [(100, 77), (9, 13), (1, 68)])
@pytest.mark.parametrize(("corners", "mode"), [(False, "half_pixel"), (True, "align_corners")])
def test_resize(client, corners, mode, height, width):
    x = normal(2, 3, 25, 34)
    sizes = np.int64([2, 3, height, width])
    expected = onnx_result(
        "Resize", x, None, None, sizes, mode="linear", coordinate_transformation_mode=mode
    )
    model = f"resize(height={height}, width={width})"
    result = client.infer(model, tensors(x=x), parameters={"align_corners": corners})
    assert_interpolated(result.as_numpy("y"), expected, x)
