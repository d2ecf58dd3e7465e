// One layer on Arm NN's reference back end, for the tests and the benchmark.
#pragma once

#include <armnn/ArmNN.hpp>
#include <functional>
#include <stdexcept>

namespace opserve::conformance {

// Its methods throw if Arm NN cannot run the layer.
class ArmNnLayer {
 public:
  using Add = std::function<armnn::IConnectableLayer*(armnn::INetwork&)>;

  ArmNnLayer(const Add& add, const armnn::TensorInfo& x, const armnn::TensorInfo& y)
      : x_(AsInput(x)), y_(y) {
    const armnn::INetworkPtr network = armnn::INetwork::Create();
    armnn::IOutputSlot& input = network->AddInputLayer(0)->GetOutputSlot(0);
    armnn::IConnectableLayer* layer = add(*network);
    input.SetTensorInfo(x);
    input.Connect(layer->GetInputSlot(0));
    layer->GetOutputSlot(0).SetTensorInfo(y);
    layer->GetOutputSlot(0).Connect(network->AddOutputLayer(0)->GetInputSlot(0));
    Require(Runtime().LoadNetwork(
        id_, armnn::Optimize(*network, {armnn::Compute::CpuRef}, Runtime().GetDeviceSpec())));
  }
  ArmNnLayer(const ArmNnLayer&) = delete;
  ArmNnLayer& operator=(const ArmNnLayer&) = delete;
  ~ArmNnLayer() { Runtime().UnloadNetwork(id_); }

  void Run(const void* x, void* y) const {
    Require(Runtime().EnqueueWorkload(id_, {{0, armnn::ConstTensor(x_, x)}},
                                      {{0, armnn::Tensor(y_, y)}}));
  }

 private:
  static armnn::IRuntime& Runtime() {
    static const armnn::IRuntimePtr runtime = armnn::IRuntime::Create({});
    return *runtime;
  }

  static void Require(armnn::Status status) {
    if (status != armnn::Status::Success) throw std::runtime_error("Arm NN cannot run the layer");
  }

  // Later versions take only inputs that are marked constant; 20.08 has no such mark.
  template <typename Info>
  static Info AsInput(Info info) {
    if constexpr (requires { info.SetConstant(true); }) info.SetConstant(true);
    return info;
  }

  armnn::TensorInfo x_;
  armnn::TensorInfo y_;
  armnn::NetworkId id_ = 0;
};

}  // namespace opserve::conformance
