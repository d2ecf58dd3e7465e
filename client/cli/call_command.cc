#include <fmt/core.h>

#include <iostream>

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

// Writes nothing unless every name is an output's.
absl::Status Save(const Response& response, const Assignments& files) {
  absl::Status status;
  for (const auto& [name, path] : files) status.Update(response.Find(name).status());
  for (const auto& [name, path] : files) {
    if (status.ok()) status = WriteNpy(path, *response.Find(name));
  }
  return status;
}

}  // namespace

absl::Status RunCall(const Client& client, const CallArguments& arguments) {
  const absl::StatusOr<Assignments> files = SplitAssignments(arguments.outputs, "-o NAME=FILE.npy");
  if (!files.ok()) return files.status();
  const absl::StatusOr<Response> response = Send(client, arguments);
  if (!response.ok()) return response.status();
  if (absl::Status status = Save(*response, *files); !status.ok()) return status;

  if (arguments.json) PrintJson(response->outputs, std::cout);
  std::ostream& notes = arguments.json ? std::cerr : std::cout;
  for (const auto& [name, tensor] : response->outputs) {
    const auto file = files->find(name);
    const bool saved = file != files->end();
    notes << Escape(fmt::format("{}: {}{}", name, Describe(tensor),
                                saved ? ", saved to " + file->second : ""))
          << '\n';
    if (!saved && !arguments.json) std::cout << FormatTensor(tensor);
  }
  notes << fmt::format("ran on {}, in a batch of {}\n", Escape(response->backend),
                       response->batch_size);
  return absl::OkStatus();
}

}  // namespace opserve::cli
