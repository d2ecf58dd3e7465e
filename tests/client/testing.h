// What the client's tests share.
#pragma once

#include <absl/status/statusor.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "opserve/client.h"

namespace opserve {

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// Matches a Status or a StatusOr with this code, whose message holds `text`.
MATCHER_P2(Fails, code, text, "") {
  const absl::Status status = StatusOf(arg);
  *result_listener << status;
  return status.code() == code &&
         static_cast<std::string>(status.message()).find(text) != std::string::npos;
}

inline auto IsInvalid(const std::string& text) {
  return Fails(absl::StatusCode::kInvalidArgument, text);
}

// Throws if there is no such tensor, which fails the test.
template <typename T>
std::vector<T> Elements(const absl::StatusOr<TensorView>& tensor) {
  const std::span<const T> values = tensor.value().Values<T>().value();
  return {values.begin(), values.end()};
}

template <typename T>
std::vector<T> Y(const absl::StatusOr<Response>& response) {
  return Elements<T>(response.value().Find("y"));
}

template <typename T>
Request Apply(const std::string& model, const std::vector<T>& x) {
  return {.model = model, .inputs = {{"x", TensorView::Of(x, {std::ssize(x)})}}};
}

// Each replica is tried once.
inline const ClientOptions kNoPatience = {.retry_for = absl::ZeroDuration()};

class TempFolder {
 public:
  TempFolder() {
    if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make " + path_);
  }
  ~TempFolder() { std::filesystem::remove_all(path_); }
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;

  std::string Path(const std::string& name = "") const { return path_ + '/' + name; }

  // Gives the file's path.
  std::string Write(const std::string& name, const std::string& contents) const {
    std::ofstream(Path(name)) << contents;
    return Path(name);
  }

  std::string Read(const std::string& name) const {
    std::ostringstream contents;
    contents << std::ifstream(Path(name)).rdbuf();
    return contents.str();
  }

  std::vector<std::string> List() const {
    std::vector<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(path_)) {
      names.push_back(entry.path().filename());
    }
    return names;
  }

 private:
  std::string path_ = ::testing::TempDir() + "opserve-XXXXXX";
};

}  // namespace opserve
