#include "server/pipelines.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <span>
#include <utility>

#include "engine/catalogue.h"
#include "engine/encodings.h"
#include "engine/status.h"

namespace opserve {
namespace {

constexpr const char* kByteOrderMark = "\xEF\xBB\xBF";
constexpr const char* kUtf16Mark = "\xFF\xFE";

std::string Trim(const std::string& text) { return std::string(absl::StripAsciiWhitespace(text)); }

bool IsName(const std::string& text) {
  return !text.empty() && text.size() <= kMaxModelNameBytes &&
         std::ranges::all_of(
             text, [](char c) { return absl::ascii_isalnum(c) || absl::StrContains("_-.", c); });
}

absl::StatusOr<Pipeline> ParseDefinition(const std::string& text, const std::string& place,
                                         std::span<const Pipeline> earlier) {
  const size_t equals = text.find('=');
  std::string name = Trim(text.substr(0, equals));
  if (equals == std::string::npos || !IsName(name)) {
    return Invalid(
        "expected NAME = CHAIN, with a name of letters, digits, '_', '-' and '.'; found {}",
        Quote(text));
  }
  if (FindOperator(absl::AsciiStrToLower(name)).ok()) {
    return Invalid("{} is an operator's name; give the pipeline another", Quote(name));
  }
  for (const Pipeline& other : earlier) {
    if (absl::EqualsIgnoreCase(other.name, name)) {
      return Invalid("{} is already defined at {}", Quote(name), other.place);
    }
  }
  std::string chain = Trim(text.substr(equals + 1));
  ASSIGN_OR_RETURN(Model model, Model::Parse(chain));
  RETURN_IF_ERROR(CheckEncodingsCanWork(model));
  return Pipeline{std::move(name), std::move(chain), place, std::move(model)};
}

}  // namespace

absl::StatusOr<std::vector<Pipeline>> ReadPipelines(const std::string& path) {
  std::vector<Pipeline> pipelines;
  std::ifstream file(path);
  std::string line;
  for (int number = 1; std::getline(file, line); ++number) {
    const std::string place = fmt::format("{}:{}", path, number);
    // Checked before comments are cut, which could otherwise hide the whole of such a file.
    if (line.starts_with(kUtf16Mark) || absl::StrContains(line, '\0')) {
      return Invalid("{}: the file is UTF-16 or is not text; save it as UTF-8", place);
    }
    line = Trim(std::string(absl::StripPrefix(line, kByteOrderMark)));
    if (absl::StrContains(line, '\r')) {
      return Invalid("{}: a line ends in a lone CR; save the file with LF or CRLF", place);
    }
    const std::string text = line.substr(0, line.find('#'));
    if (text.empty()) continue;
    absl::StatusOr<Pipeline> pipeline = ParseDefinition(text, place, pipelines);
    if (!pipeline.ok()) return Invalid("{}: {}", place, std::string(pipeline.status().message()));
    pipelines.push_back(*std::move(pipeline));
  }
  if (!file.eof()) return absl::ErrnoToStatus(errno, "--pipelines: cannot read " + path);
  return pipelines;
}

}  // namespace opserve
