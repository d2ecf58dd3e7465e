#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <iostream>
#include <map>
#include <utility>
#include <vector>

#include "client/cli/commands.h"
#include "client/cli/json.h"
#include "client/cli/npy.h"
#include "client/cli/terminal.h"

namespace opserve::cli {
namespace {

absl::StatusOr<Response> Send(const Client& client, const CallArguments& arguments) {
  const absl::StatusOr<Request> request = MakeRequest(arguments.request);
  if (!request.ok()) return request.status();
  return client.Call(*request);
}

// By the output's name.
using Destinations = std::map<std::string, Destination>;

absl::StatusOr<Destinations> FindDestinations(const CallArguments& arguments) {
  const absl::StatusOr<Assignments> files = SplitAssignments(arguments.outputs, "-o NAME=FILE.npy");
  if (!files.ok()) return files.status();
  Destinations destinations;
  for (const auto& [name, path] : *files) {
    const auto refuse = [argument = fmt::format("-o {}={}", name, path)](const std::string& why) {
      return absl::InvalidArgumentError(fmt::format("{}: {}", argument, why));
    };
    if (path.ends_with(".npz")) return refuse("an output is saved as .npy, not as an archive");
    const absl::StatusOr<Destination> destination = Destination::Of(path);
    if (!destination.ok()) return destination.status();
    if (arguments.json && destination->is_standard_output()) {
      return refuse("--json needs standard output too");
    }
    for (const auto& [other_name, other] : destinations) {
      if (destination->Clashes(other)) return refuse(other_name + " goes to the same file");
    }
    destinations.emplace(name, *destination);
  }
  return destinations;
}

// Writes nothing unless every name is an output's.
absl::Status Save(const Response& response, const Destinations& destinations) {
  std::vector<std::pair<Destination, TensorView>> arrays;
  for (const auto& [name, destination] : destinations) {
    const absl::StatusOr<TensorView> tensor = response.Find(name);
    if (!tensor.ok()) return tensor.status();
    arrays.emplace_back(destination, *tensor);
  }
  // A reader that leaves then fails a write, which is cleaned up.
  const auto handler = std::signal(SIGPIPE, SIG_IGN);
  absl::Status status = WriteNpy(arrays);
  std::signal(SIGPIPE, handler);
  return status;
}

}  // namespace

absl::Status RunCall(const Client& client, const CallArguments& arguments) {
  const absl::StatusOr<Destinations> files = FindDestinations(arguments);
  if (!files.ok()) return files.status();
  const absl::StatusOr<Response> response = Send(client, arguments);
  if (!response.ok()) return response.status();
  if (absl::Status status = Save(*response, *files); !status.ok()) return status;

  if (arguments.json) PrintJson(response->outputs, std::cout);
  const bool array_on_standard_output = std::ranges::any_of(
      *files, [](const auto& file) { return file.second.is_standard_output(); });
  std::ostream& notes = arguments.json || array_on_standard_output ? std::cerr : std::cout;
  for (const auto& [name, tensor] : response->outputs) {
    const auto file = files->find(name);
    const bool saved = file != files->end();
    notes << Escape(fmt::format("{}: {}{}", name, Describe(tensor),
                                saved ? ", saved to " + file->second.name : ""))
          << '\n';
    if (!saved && !arguments.json) notes << FormatTensor(tensor);
  }
  notes << fmt::format("ran on {}, in a batch of {}\n", Escape(response->backend),
                       response->batch_size);
  return absl::OkStatus();
}

}  // namespace opserve::cli
