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

absl::StatusOr<Model> FindModel(const Service& service, const std::string& name,
                                std::string_view version) {
  RETURN_IF_ERROR(CheckVersion(version));
  if (const Pipeline* pipeline = FindPipeline(service, name)) return pipeline->model;
  absl::StatusOr<Model> model = Model::Parse(name);
  if (!absl::IsNotFound(model.status()) || service.pipelines.empty()) return model;

  std::vector<std::string_view> names(service.pipelines.size());
  std::ranges::transform(service.pipelines, names.begin(), &Pipeline::name);
  return Error(absl::StatusCode::kNotFound,
               "{}; the nearest pipeline is '{}', which must be the whole model name",
               std::string(model.status().message()), Nearest(name, names));
}

std::string LabelOf(const Service& service, const std::string& name, const Model& model) {
  const Pipeline* pipeline = FindPipeline(service, name);
  return pipeline != nullptr ? pipeline->name : model.Label();
}

ModelCache::Entry ModelCache::Find(const std::string& name, std::string_view version) {
  if (const absl::Status status = CheckVersion(version); !status.ok()) return Refuse(status);
  if (const auto found = entries_.find(name); found != entries_.end()) return found->second;

  absl::StatusOr<Model> model = FindModel(service_, name, version);
  if (!model.ok()) return Refuse(model.status());
  const std::string label = LabelOf(service_, name, *model);
  const bool inline_chain = model->steps().size() > 1 && FindPipeline(service_, name) == nullptr;
  Metrics::ModelSeries& series =
      inline_chain ? service_.metrics.ForChain(label) : service_.metrics.ForName(label);
  if (entries_.size() == kMaxNames) entries_.clear();
  return entries_[name] = {std::move(model), &series};
}

ModelCache::Entry ModelCache::Refuse(const absl::Status& error) const {
  return {error, &service_.metrics.ForName("(invalid)")};
}

}  // namespace opserve
