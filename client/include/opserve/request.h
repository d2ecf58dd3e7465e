// What a call sends, and what it gets back.
#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "opserve/tensor_view.h"

namespace opserve {

struct Request {
  using Parameter = std::variant<bool, int64_t, double, std::string>;

  std::string model;  // A chain, such as "softmax | top_k(k=5)", or a pipeline's name.
  std::map<std::string, TensorView> inputs{};

  // The outputs wanted, each with the buffer to put it in; none means all. A buffer is aligned for
  // the output's type, and lives until the call ends. For an empty one, the library allocates.
  std::map<std::string, std::span<std::byte>> outputs{};

  std::map<std::string, Parameter> parameters{};  // Attributes that `model` does not spell out.
  std::string backend{};                          // Such as "opencl"; empty lets the server choose.
  int priority = 0;                               // 1 is the most urgent; 0 is the usual.
  std::optional<absl::Duration> timeout{};        // Replaces ClientOptions::timeout.
};

struct Response {
  struct Output {
    std::string name;
    TensorView tensor;  // Owns its bytes, unless they are in a buffer of the caller's.
  };

  // The output called `name`, or NOT_FOUND.
  absl::StatusOr<TensorView> Find(std::string_view name) const;

  // That output's elements, which live as long as the response.
  template <typename T>
  absl::StatusOr<std::span<const T>> Values(std::string_view name) const& {
    const absl::StatusOr<TensorView> tensor = Find(name);
    if (!tensor.ok()) return tensor.status();
    return tensor->Values<T>();
  }
  template <typename T>
  void Values(std::string_view name) const&& = delete;

  std::vector<Output> outputs;  // In the operator's order, or that of Request::outputs.
  std::string backend;          // The back end that ran the request, if the server says.
  int64_t batch_size = 0;       // How many requests shared its launch; 0 if it does not say.
};

}  // namespace opserve
