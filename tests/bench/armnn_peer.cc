// Arm NN's reference back end behind a C interface, for peers.py.
#include <string_view>

#include "tests/conformance/armnn_layer.h"

using opserve::conformance::ArmNnLayer;

// Loads "sigmoid", "softplus" or "softmax" for a float32 matrix. The layer is never unloaded.
extern "C" [[gnu::visibility("default")]] ArmNnLayer* Load(const char* model, unsigned rows,
                                                           unsigned columns) {
  const std::string_view name = model;
  const auto add = [name](armnn::INetwork& network) {
    using enum armnn::ActivationFunction;
    if (name == "softmax") return network.AddSoftmaxLayer({});
    return network.AddActivationLayer({name == "sigmoid" ? Sigmoid : SoftReLu, 0, 0});
  };
  const armnn::TensorInfo info({rows, columns}, armnn::DataType::Float32);
  return new ArmNnLayer(add, info, info);
}

extern "C" [[gnu::visibility("default")]] void Run(const ArmNnLayer* layer, const float* x,
                                                   float* y) {
  layer->Run(x, y);
}
