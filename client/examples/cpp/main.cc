// Usage: softmax_example [ADDRESS]
#include <opserve/client.h>

#include <cstdint>
#include <iostream>
#include <vector>

namespace {

template <typename T>
absl::Status Print(const char* title, const absl::StatusOr<opserve::Response>& response) {
  if (!response.ok()) return response.status();
  const absl::StatusOr<std::span<const T>> y = response->Values<T>("y");
  if (!y.ok()) return y.status();
  std::cout << title << " on " << response->backend << ':';
  for (const T value : *y) std::cout << ' ' << +value;
  std::cout << '\n';
  return absl::OkStatus();
}

absl::Status Run(std::string_view address) {
  using opserve::TensorView;
  const absl::StatusOr<opserve::Client> client = opserve::Client::Create(address);
  if (!client.ok()) return client.status();

  // An asynchronous call, on 8-bit values that stand for 1, 2 and 3.
  const std::vector<uint8_t> quantized = {10, 20, 30};
  auto future = client->CallAsync({
      .model = "softmax",
      .inputs = {{"x", TensorView::Of(quantized, {3}, {{.scale = 0.1, .zero_point = 0}})}},
  });

  // Meanwhile a blocking call, with an attribute and a deadline.
  const std::vector<float> logits = {1, 2, 3};
  const absl::StatusOr<opserve::Response> response = client->Call({
      .model = "softmax",
      .inputs = {{"x", TensorView::Of(logits, {1, 3})}},
      .parameters = {{"axis", 1}},
      .timeout = absl::Seconds(10),
  });

  const absl::Status status = Print<float>("FP32", response);
  return status.ok() ? Print<uint8_t>("UINT8", future.get()) : status;
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status = Run(argc > 1 ? argv[1] : opserve::Client::kDefaultAddress);
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
