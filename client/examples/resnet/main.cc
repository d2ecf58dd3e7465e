// Finishes a ResNet-18's work on a photograph: classifies it, and compares regions of it.
#include <absl/flags/flag.h>
#include <absl/flags/parse.h>
#include <absl/flags/usage.h>
#include <fmt/core.h>

#include <cerrno>
#include <cmath>
#include <fstream>
#include <iostream>
#include <numeric>
#include <string>
#include <vector>

#include "client/cli/npy.h"
#include "client/cli/terminal.h"
#include "opserve/client.h"

ABSL_FLAG(std::string, server, std::string(opserve::Client::kDefaultAddress),
          "HOST:PORT or unix:PATH");

namespace opserve {
namespace {

constexpr const char* kClassify = "softmax | top_k(k=5)";
constexpr const char* kPool = "roi_pool(pooled_h=2, pooled_w=2, spatial_scale=0.0625)";

// Reads the example's files, and keeps the first error.
class DataFolder {
 public:
  explicit DataFolder(std::string path) : path_(std::move(path)) {}

  TensorView Tensor(const std::string& name) {
    const absl::StatusOr<TensorView> tensor = cli::ReadNpy(path_ + '/' + name);
    status_.Update(tensor.status());
    return tensor.value_or(TensorView());
  }

  template <typename T>
  T Scalar(const std::string& name) {
    const TensorView tensor = Tensor(name);
    const absl::StatusOr<std::span<const T>> values = tensor.Values<T>();
    if (values.ok() && values->size() == 1) return values->front();
    status_.Update(absl::InvalidArgumentError(
        fmt::format("{} must hold one {}", name, NameOf(DataTypeOf<T>()))));
    return 0;
  }

  std::vector<std::string> Lines(const std::string& name) {
    std::ifstream file(path_ + '/' + name);
    if (!file) status_.Update(absl::ErrnoToStatus(errno, "cannot read " + path_ + '/' + name));
    std::vector<std::string> lines;
    for (std::string line; std::getline(file, line);) lines.push_back(line);
    return lines;
  }

  const absl::Status& status() const { return status_; }

 private:
  std::string path_;
  absl::Status status_;
};

// One call gives the likeliest classes; the other 995 probabilities never leave the server.
absl::Status Classify(const Client& client, const TensorView& logits,
                      const std::vector<std::string>& classes) {
  if (logits.shape != std::vector<int64_t>{1, std::ssize(classes)}) {
    return absl::InvalidArgumentError("classes.txt must name each logit");
  }
  const absl::StatusOr<Response> response =
      client.Call({.model = kClassify, .inputs = {{"x", logits}}});
  if (!response.ok()) return response.status();
  const absl::StatusOr<std::span<const float>> values = response->Values<float>("values");
  if (!values.ok()) return values.status();
  const absl::StatusOr<std::span<const int64_t>> indices = response->Values<int64_t>("indices");
  if (!indices.ok()) return indices.status();

  cli::Table table;
  for (size_t i = 0; i < values->size(); ++i) {
    table.push_back({fmt::format("{:5.1f}%", 100 * (*values)[i]), classes.at((*indices)[i])});
  }
  std::cout << fmt::format("{} of {} logits, on {}\n{}\n", kClassify, NameOf(logits.type),
                           cli::Escape(response->backend), cli::FormatTable(table));
  return absl::OkStatus();
}

// A lone softmax of 8-bit logits is integer arithmetic, and gives the same bytes on every device.
absl::Status ShowExactSoftmax(const Client& client, const TensorView& logits,
                              const std::vector<std::string>& classes) {
  const absl::StatusOr<Response> response =
      client.Call({.model = "softmax", .inputs = {{"x", logits}}});
  if (!response.ok()) return response.status();
  const absl::StatusOr<std::span<const uint8_t>> y = response->Values<uint8_t>("y");
  if (!y.ok()) return y.status();

  cli::Table table;
  for (size_t i = 0; i < y->size(); ++i) {
    if ((*y)[i] > 0) table.push_back({fmt::format("{:3}/256", (*y)[i]), classes.at(i)});
  }
  std::cout << fmt::format("The bit-exact softmax from UINT8 to UINT8, on {}, where not 0\n{}\n",
                           cli::Escape(response->backend), cli::FormatTable(table));
  return absl::OkStatus();
}

double Dot(std::span<const float> a, std::span<const float> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

// Pooling gives boxes of any size the same number of features, so that they can be compared.
absl::Status CompareBoxes(const Client& client, const TensorView& map, const TensorView& boxes,
                          const std::vector<std::string>& names) {
  const absl::StatusOr<Response> response =
      client.Call({.model = kPool, .inputs = {{"x", map}, {"rois", boxes}}});
  if (!response.ok()) return response.status();
  const absl::StatusOr<std::span<const float>> y = response->Values<float>("y");
  if (!y.ok()) return y.status();
  if (names.empty() || boxes.shape != std::vector<int64_t>{std::ssize(names), 5}) {
    return absl::InvalidArgumentError("boxes.txt must name each box");
  }

  const size_t length = y->size() / names.size();
  const auto features = [&](size_t box) { return y->subspan(box * length, length); };
  cli::Table table = {{""}};
  for (size_t row = 0; row < names.size(); ++row) {
    table.front().push_back(names[row]);
    table.push_back({names[row]});
    for (size_t column = 0; column < names.size(); ++column) {
      const std::span<const float> a = features(row);
      const std::span<const float> b = features(column);
      table.back().push_back(fmt::format("{:.2f}", Dot(a, b) / std::sqrt(Dot(a, a) * Dot(b, b))));
    }
  }
  std::cout << fmt::format(
      "roi_pool of {} boxes, from {} to {}, on {}\nHow alike the boxes' features are (cosine):\n{}",
      names.size(), cli::Describe(map), cli::Describe(*response->Find("y")),
      cli::Escape(response->backend), cli::FormatTable(table, cli::Align::kRight));
  return absl::OkStatus();
}

absl::Status Run(const std::string& address, DataFolder data) {
  const TensorView logits = data.Tensor("logits.npy");
  TensorView quantized = data.Tensor("logits_uint8.npy");
  quantized.quantization = {data.Scalar<float>("logits_scale.npy"),
                            data.Scalar<uint8_t>("logits_zero_point.npy")};
  const std::vector<std::string> classes = data.Lines("classes.txt");
  const TensorView map = data.Tensor("map.npy");
  const TensorView boxes = data.Tensor("boxes.npy");
  const std::vector<std::string> box_names = data.Lines("boxes.txt");
  if (!data.status().ok()) return data.status();

  const absl::StatusOr<Client> client = Client::Create(address);
  absl::Status status = client.status();
  if (status.ok()) status = Classify(*client, logits, classes);
  if (status.ok()) status = Classify(*client, quantized, classes);
  if (status.ok()) status = ShowExactSoftmax(*client, quantized, classes);
  if (status.ok()) status = CompareBoxes(*client, map, boxes, box_names);
  return status;
}

}  // namespace
}  // namespace opserve

int main(int argc, char** argv) {
  constexpr const char* kUsage = "the arguments are [--server ADDRESS] [DATA_DIR]";
  absl::SetProgramUsageMessage(kUsage);
  const std::vector<char*> words = absl::ParseCommandLine(argc, argv);
  const opserve::DataFolder data(words.size() > 1 ? words[1] : "client/examples/resnet");
  return opserve::cli::Finish("opserve-resnet-example",
                              words.size() > 2 ? absl::InvalidArgumentError(kUsage)
                                               : opserve::Run(absl::GetFlag(FLAGS_server), data));
}
