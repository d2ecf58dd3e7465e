#include "server/model_names.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "engine/spelling.h"
#include "engine/status.h"

namespace opserve {
namespace {

const Pipeline* FindPipeline(const Service& service, const std::string& name) {
  if (name.size() > kMaxModelNameBytes) return nullptr;
  const absl::string_view word = absl::StripAsciiWhitespace(name);
  const auto found = std::ranges::find_if(service.pipelines, [&](const Pipeline& pipeline) {
    return absl::EqualsIgnoreCase(pipeline.name, word);
  });
  return found == service.pipelines.end() ? nullptr : &*found;
}

}  // namespace

absl::Status CheckVersion(std::string_view version) {
  if (version.empty() || version == kModelVersion) return absl::OkStatus();
  return Invalid("model version {} does not exist; expected {} or none", Quote(version),
                 kModelVersion);
}

absl::StatusOr<NamedModel> FindModel(const Service& service, const std::string& name,
                                     std::string_view version) {
  RETURN_IF_ERROR(CheckVersion(version));
  if (const Pipeline* pipeline = FindPipeline(service, name)) {
    return NamedModel{pipeline->model, pipeline->name, false};
  }
  const absl::StatusOr<Model> model = Model::Parse(name);
  if (model.ok()) return NamedModel{*model, model->Label(), model->steps().size() > 1};
  if (!absl::IsNotFound(model.status()) || service.pipelines.empty()) return model.status();

  std::vector<std::string_view> names(service.pipelines.size());
  std::ranges::transform(service.pipelines, names.begin(), &Pipeline::name);
  return Error(absl::StatusCode::kNotFound,
               "{}; the nearest pipeline is '{}', which must be the whole model name",
               std::string(model.status().message()), Nearest(name, names));
}

}  // namespace opserve
