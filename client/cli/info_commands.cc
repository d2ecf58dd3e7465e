#include <absl/strings/match.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <iostream>
#include <utility>

#include "client/cli/commands.h"
#include "client/cli/terminal.h"

namespace opserve::cli {
namespace {

// "softmax(axis=-1, beta=1)"; an attribute with no default stands alone.
std::string Signature(const OperatorInfo& op) {
  std::vector<std::string> attributes;
  for (const AttributeInfo& attribute : op.attributes) {
    attributes.push_back(attribute.default_value.empty()
                             ? attribute.name
                             : attribute.name + '=' + attribute.default_value);
  }
  return attributes.empty() ? op.name : fmt::format("{}({})", op.name, fmt::join(attributes, ", "));
}

std::string Tensors(const OperatorInfo& op) {
  return fmt::format(
      "{} -> {}, where {} is {}", fmt::join(op.inputs, ", "), fmt::join(op.outputs, ", "),
      op.inputs.empty() ? "the input" : op.inputs.front(), fmt::join(op.types, ", "));
}

std::string FormatAttributes(const std::vector<AttributeInfo>& attributes) {
  Table table;
  for (const AttributeInfo& attribute : attributes) {
    table.push_back({attribute.name, attribute.accepts,
                     attribute.required                ? "required"
                     : attribute.default_value.empty() ? ""
                                                       : "default " + attribute.default_value});
  }
  return FormatTable(std::move(table));
}

// Neighbours with the same tensors and types share a heading.
void PrintOperators(const OperatorList& list) {
  for (auto op = list.operators.begin(); op != list.operators.end();) {
    const std::string heading = Tensors(*op);
    Table table;
    for (; op != list.operators.end() && Tensors(*op) == heading; ++op) {
      table.push_back({Signature(*op), op->summary});
    }
    std::cout << Escape(heading) << '\n' << FormatTable(std::move(table)) << '\n';
  }
  std::cout << "Every operator on x also takes\n" << FormatAttributes(list.chain_attributes);
  Table pipelines;
  for (const auto& [name, chain] : list.pipelines) pipelines.push_back({name, chain});
  if (!pipelines.empty()) std::cout << "\nPipelines\n" << FormatTable(std::move(pipelines));
}

}  // namespace

absl::Status RunOps(const Client& client, const std::string& name) {
  const absl::StatusOr<OperatorList> list = client.ListOperators();
  if (!list.ok()) return list.status();
  if (name.empty()) {
    PrintOperators(*list);
    return absl::OkStatus();
  }
  for (const OperatorInfo& op : list->operators) {
    if (!absl::EqualsIgnoreCase(op.name, name)) continue;
    std::cout << Escape(op.name + ": " + op.summary) << '\n'
              << Escape(Tensors(op)) << '\n'
              << FormatAttributes(op.attributes);
    return absl::OkStatus();
  }
  for (const PipelineInfo& pipeline : list->pipelines) {
    if (!absl::EqualsIgnoreCase(pipeline.name, name)) continue;
    std::cout << Escape(pipeline.name + " = " + pipeline.chain) << '\n';
    return absl::OkStatus();
  }
  return absl::NotFoundError(
      fmt::format("there is no operator or pipeline {}; `opserve ops` lists them", name));
}

absl::Status RunStatus(const Client& client) {
  const absl::StatusOr<ServerStatus> server = client.GetStatus();
  if (!server.ok()) return server.status();
  Table table = {{"BACK END", "DEVICE", "HARDWARE GPU", "STATE"}};
  for (const ServerStatus::Device& device : server->devices) {
    table.push_back(
        {device.backend, device.name, device.hardware ? "yes" : "no", device.up ? "up" : "down"});
  }
  std::cout << fmt::format("opserved {}: {}\n", Escape(server->version),
                           server->ready ? "ready" : "not ready")
            << FormatTable(std::move(table));
  return server->ready ? absl::OkStatus() : absl::UnavailableError("the server is not ready");
}

}  // namespace opserve::cli
