// A request, as `call` and `bench` take it.
#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "opserve/request.h"

namespace opserve::cli {

// As they were typed.
struct RequestArguments {
  std::string model;
  std::vector<std::string> inputs;      // NAME[:TYPE]=FILE or NAME[:TYPE]=JSON
  std::vector<std::string> parameters;  // NAME=VALUE
  std::string backend;
  int priority = 0;
};

// Reads the files. The inputs own their bytes.
absl::StatusOr<Request> MakeRequest(const RequestArguments& arguments);

using Assignments = std::map<std::string, std::string>;

// `form` shows the user what each NAME=VALUE should look like.
absl::StatusOr<Assignments> SplitAssignments(const std::vector<std::string>& arguments,
                                             std::string_view form);

// Such as "FP32", in either case.
absl::StatusOr<DataType> ParseTypeName(const std::string& name);

}  // namespace opserve::cli
