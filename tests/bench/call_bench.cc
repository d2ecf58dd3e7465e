// Times whole calls through the client library, one at a time, against a server on loopback that it
// starts itself. Usage: call_bench BACKEND...
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <functional>
#include <memory>
#include <numeric>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "opserve/client.h"
#include "tests/server/server_process.h"

namespace opserve {
namespace {

struct Case {
  std::string name;
  Request request;
};

TensorView Own(std::vector<float> values, std::vector<int64_t> shape) {
  const auto owner = std::make_shared<std::vector<float>>(std::move(values));
  TensorView view = TensorView::Of(*owner, std::move(shape));
  view.owner = owner;
  return view;
}

TensorView Normal(std::mt19937& random, const std::vector<int64_t>& shape) {
  std::vector<float> values(std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies()));
  std::normal_distribution<float> normal;
  for (float& value : values) value = normal(random);
  return Own(std::move(values), shape);
}

// Of 32 to 512 pixels a side, in a 1088x800 image.
TensorView Boxes(std::mt19937& random, int64_t count) {
  std::uniform_real_distribution<float> unit;
  std::vector<float> rois;
  for (int64_t i = 0; i < count; ++i) {
    const float width = 32 + 480 * unit(random);
    const float height = 32 + 480 * unit(random);
    const float x = (1088 - width) * unit(random);
    const float y = (800 - height) * unit(random);
    rois.insert(rois.end(), {0, x, y, x + width, y + height});
  }
  return Own(std::move(rois), {count, 5});
}

std::vector<Case> Cases() {
  std::mt19937 random(0);
  const std::string pool = "roi_pool(pooled_h=7, pooled_w=7, spatial_scale=0.0625)";
  return {
      {"softmax 1x1000", {"softmax", {{"x", Normal(random, {1, 1000})}}}},
      {"relu 256x1000", {"relu", {{"x", Normal(random, {256, 1000})}}}},
      {"sigmoid, 64 MiB", {"sigmoid", {{"x", Normal(random, {16 << 20})}}}},
      {"roi_pool 1x64x50x68, 100 boxes",
       {pool, {{"x", Normal(random, {1, 64, 50, 68})}, {"rois", Boxes(random, 100)}}}},
      {"roi_pool 1x256x50x68, 1000 boxes",
       {pool, {{"x", Normal(random, {1, 256, 50, 68})}, {"rois", Boxes(random, 1000)}}}},
  };
}

// The median over about half a second.
absl::StatusOr<double> Microseconds(const Client& client, const Request& request) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> times;
  for (double spent = 0; times.size() < 10 || spent < 0.5e6; spent += times.back()) {
    const Clock::time_point start = Clock::now();
    if (const auto response = client.Call(request); !response.ok()) return response.status();
    times.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

absl::Status Report(const std::string& backend, std::span<const Case> cases) {
  const ServerProcess server({"--backend", backend});
  const absl::StatusOr<Client> client = Client::Create(server.address());
  if (!client.ok()) return client.status();
  for (const auto& [name, request] : cases) {
    if (const absl::Status warm = client->Call(request).status(); !warm.ok()) return warm;
    const absl::StatusOr<double> time = Microseconds(*client, request);
    if (!time.ok()) return time.status();
    fmt::print("| {} | {} | {:.0f} |\n", name, backend, *time);
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace opserve

int main(int argc, char** argv) {
  const std::vector<opserve::Case> cases = opserve::Cases();
  fmt::print("| Call | --backend | Median, µs |\n|---|---|--:|\n");
  for (const char* backend : std::span(argv + 1, argc - 1)) {
    if (const absl::Status status = opserve::Report(backend, cases); !status.ok()) {
      fmt::print(stderr, "{}\n", status.ToString());
      return EXIT_FAILURE;
    }
  }
  return EXIT_SUCCESS;
}
