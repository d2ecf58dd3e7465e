#!/usr/bin/env bash
# Usage: softmax.sh [ADDRESS]
# Prints the softmax of [1, 2, 3]. The server describes its own schema, so no .proto file is needed.
set -euo pipefail

response=$(
  grpcurl -plaintext -max-time 10 -d '{
    "model_name": "softmax",
    "inputs": [
      {"name": "x", "datatype": "FP32", "shape": [3], "contents": {"fp32_contents": [1, 2, 3]}}
    ]
  }' "${1:-127.0.0.1:8001}" inference.GRPCInferenceService/ModelInfer
)

# An output comes as raw bytes, which JSON shows in Base64 on the line after the field's name.
grep -E -i -A 1 'raw_?output_?contents' <<<"$response" | tail -n 1 | tr -d ' "' |
  base64 --decode | od -A n -t f4
