"""Finds the two likeliest classes of each row of logits.

pip install 'tritonclient[grpc]'
python classify.py [ADDRESS]
"""

import sys

import numpy as np
import tritonclient.grpc as triton


def main(address: str = "127.0.0.1:8001") -> None:
    logits = np.array([[1, 2, 3, 0], [4, 0, 1, 2]], np.float32)
    x = triton.InferInput("x", logits.shape, "FP32").set_data_from_numpy(logits)

    # The model name is the computation.
    with triton.InferenceServerClient(address) as client:
        result = client.infer("softmax | top_k(k=2)", [x], client_timeout=10)

    for row in zip(result.as_numpy("indices"), result.as_numpy("values"), strict=True):
        print(", ".join(f"class {index}: {value:.6f}" for index, value in zip(*row, strict=True)))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except triton.InferenceServerException as error:
        sys.exit(str(error))
