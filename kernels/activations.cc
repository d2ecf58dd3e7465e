#include "kernels/activations.h"

namespace opserve::kernels {

std::span<const Activation> Activations() {
  static const std::vector<Activation> activations = [] {
    std::vector<Activation> list;
#define ATTRIBUTE(name, default_value, domain) {#name, #default_value, ActivationAttribute::domain},
#define ACTIVATION(name, summary, range, attributes, ...) \
  list.push_back({list.size(), #name, summary, OutputRange::range, {attributes}, #__VA_ARGS__});
#include "kernels/math/activations.inc"
#undef ACTIVATION
#undef ATTRIBUTE
    return list;
  }();
  return activations;
}

}  // namespace opserve::kernels
