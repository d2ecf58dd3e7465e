// NumPy's .npz files: zip archives of .npy files.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>

#include "opserve/tensor_view.h"

namespace opserve::cli {

// Reads FILE.npy, FILE.npz:MEMBER or FILE.npz, as ReadNpy does. For the last, the member is the
// only one, or else the one called `usual_member`. It may be stored or compressed.
absl::StatusOr<TensorView> ReadArrayFile(const std::string& source, std::string_view usual_member);

}  // namespace opserve::cli
