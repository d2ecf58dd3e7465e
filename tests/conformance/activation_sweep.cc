// Runs activations on all 2^32 float32 inputs, and prints the worst errors as a Markdown table.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <future>
#include <iostream>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "engine/status.h"
#include "tests/conformance/runner.h"
#include "tests/reference/activations.h"

namespace opserve::conformance {
namespace {

// Long enough that a GPU's cost for each launch does not matter.
constexpr uint64_t kChunkLength = uint64_t{1} << 21;

// Under this, the bound's absolute term outweighs its relative one.
constexpr double kSmallestRelativeResult = 1e-30;

struct Worst {
  double share = 0;  // Of the bound.
  float input = 0;   // Where that share was found.
  double relative = 0;

  void Add(const Worst& other) {
    if (other.share > share) {
      share = other.share;
      input = other.input;
    }
    relative = std::max(relative, other.relative);
  }
};

using Row = std::vector<Worst>;  // One for each device.
using Table = std::vector<Row>;  // One for each model.

struct Sweep {
  std::vector<Device> devices;
  std::vector<std::string> models;
  uint64_t stride = 1;

  uint64_t inputs() const { return ((uint64_t{1} << 32) + stride - 1) / stride; }
  uint64_t chunks() const { return (inputs() + kChunkLength - 1) / kChunkLength; }
};

Worst Judge(float x, const reference::Expected& expected, float got) {
  Worst worst = {reference::ErrorShare(expected, got), x};
  const double size = std::abs(expected.value);
  if (size >= kSmallestRelativeResult && std::isfinite(worst.share)) {
    worst.relative = worst.share * expected.tolerance / size;
  }
  return worst;
}

// Updates `row` with each device's results `ys` for `x`. This loop is nearly all of the run time.
void Compare(const reference::ActivationChain& chain, std::span<const float> x,
             const std::vector<std::vector<float>>& ys, Row& row) {
  for (size_t i = 0; i < x.size(); ++i) {
    const reference::Expected expected = chain(x[i]);
    const double size = std::abs(expected.value);
    for (size_t device = 0; device < ys.size(); ++device) {
      const float got = ys[device][i];
      const double error = std::abs(got - expected.value);
      Worst& worst = row[device];
      if (error <= worst.share * expected.tolerance &&
          (error <= worst.relative * size || size < kSmallestRelativeResult)) {
        continue;
      }
      Worst found = Judge(x[i], expected, got);
      if (found.share > 0 && std::fpclassify(x[i]) == FP_SUBNORMAL) {
        const Worst as_zero = Judge(x[i], chain(reference::FlushSubnormal(x[i])), got);
        if (as_zero.share < found.share) found = as_zero;
      }
      worst.Add(found);
    }
  }
}

absl::Status Run(Backend& backend, std::string_view name, std::span<float> x, std::span<float> y) {
  ASSIGN_OR_RETURN(const Model model, Model::Parse(name));
  ASSIGN_OR_RETURN(Tensor input, Tensor::Borrow({"x", DataType::kFp32, {std::ssize(x)}},
                                                std::as_writable_bytes(x)));
  ASSIGN_OR_RETURN(Job job, Job::Create(model, {input}));
  ASSIGN_OR_RETURN(Tensor output,
                   Tensor::Borrow(job.chain.outputs().front(), std::as_writable_bytes(y)));
  job.outputs = {output};
  RETURN_IF_ERROR(job.Prepare());
  if (!backend.Supports(job)) return Invalid("a back end does not support {}", Quote(name));
  return backend.Run({&job, 1}).status();
}

// One thread's part: it opens each device for itself, and takes chunks until none is left.
absl::StatusOr<Table> SweepChunks(const Sweep& sweep, std::atomic<uint64_t>& next_chunk) {
  std::vector<std::unique_ptr<Backend>> backends;
  for (const Device& device : sweep.devices) {
    ASSIGN_OR_RETURN(backends.emplace_back(), device.open());
  }

  Table table(sweep.models.size(), Row(backends.size()));
  std::vector<float> x;
  std::vector<std::vector<float>> ys(backends.size());
  for (uint64_t chunk = next_chunk++; chunk < sweep.chunks(); chunk = next_chunk++) {
    const uint64_t first = chunk * kChunkLength;
    x.resize(std::min(kChunkLength, sweep.inputs() - first));
    for (size_t i = 0; i < x.size(); ++i) {
      x[i] = std::bit_cast<float>(static_cast<uint32_t>((first + i) * sweep.stride));
    }
    for (size_t model = 0; model < table.size(); ++model) {
      for (size_t device = 0; device < ys.size(); ++device) {
        ys[device].resize(x.size());
        RETURN_IF_ERROR(Run(*backends[device], sweep.models[model], x, ys[device]));
      }
      Compare(reference::ActivationChain(sweep.models[model]), x, ys, table[model]);
    }
    if ((chunk + 1) % 128 == 0) fmt::print(stderr, "{}%\n", 100 * (chunk + 1) / sweep.chunks());
  }
  return table;
}

absl::StatusOr<Table> SweepOnThreads(const Sweep& sweep, unsigned threads) {
  std::atomic<uint64_t> next_chunk = 0;
  std::vector<std::future<absl::StatusOr<Table>>> parts(
      std::min<uint64_t>(threads, sweep.chunks()));
  for (auto& part : parts) {
    part = std::async(std::launch::async, [&] {
      absl::StatusOr<Table> table = SweepChunks(sweep, next_chunk);
      if (!table.ok()) next_chunk = sweep.chunks();  // Stops the other threads.
      return table;
    });
  }

  Table table(sweep.models.size(), Row(sweep.devices.size()));
  for (auto& future : parts) {
    ASSIGN_OR_RETURN(const Table part, future.get());
    for (size_t model = 0; model < table.size(); ++model) {
      for (size_t device = 0; device < sweep.devices.size(); ++device) {
        table[model][device].Add(part[model][device]);
      }
    }
  }
  return table;
}

// Fails if any error is past its bound.
absl::Status Print(const Sweep& sweep, const Table& table) {
  fmt::print(
      "\nEach cell covers {} inputs. It gives the worst error as a share of its bound, the input\n"
      "that has it, and the worst relative error among results of at least {}.\n\n| Activation |",
      sweep.inputs(), kSmallestRelativeResult);
  for (const Device& device : sweep.devices) fmt::print(" `{}` |", NameOf(device.backend));
  fmt::print("\n|---|{}\n", fmt::join(std::vector<std::string>(sweep.devices.size(), "---|"), ""));

  int breaches = 0;
  for (size_t model = 0; model < table.size(); ++model) {
    fmt::print("| `{}` |", sweep.models[model]);
    for (const auto& [share, input, relative] : table[model]) {
      if (share == 0) {
        fmt::print(" exact |");
      } else {
        fmt::print(" {}{:.3f} at {}; {:.1e} |", share > 1 ? "**BREACH** " : "", share, input,
                   relative);
      }
      breaches += share > 1 ? 1 : 0;
    }
    fmt::print("\n");
  }
  if (breaches == 0) return absl::OkStatus();
  return Error(absl::StatusCode::kOutOfRange, "{} cells breach their bound", breaches);
}

absl::Status Main(Sweep sweep, const std::vector<std::string>& backends, unsigned threads) {
  for (const std::string& name : sweep.models) {
    RETURN_IF_ERROR(Model::Parse(name).status());
    for (const reference::Step& step : reference::ParseChain(name)) {
      if (!reference::FindActivation(step.name)) {
        return Invalid("{} is not an activation with a reference", Quote(step.name));
      }
    }
  }
  for (const std::string& name : backends) {
    ASSIGN_OR_RETURN(const BackendKind kind, ParseBackendKind(name));
    ASSIGN_OR_RETURN(sweep.devices.emplace_back(), ChooseDevice(kind));
    fmt::print("- {}\n", Describe(sweep.devices.back()));
  }
  ASSIGN_OR_RETURN(const Table table, SweepOnThreads(sweep, threads));
  return Print(sweep, table);
}

}  // namespace
}  // namespace opserve::conformance

int main(int argc, char** argv) {
  opserve::conformance::Sweep sweep;
  for (const auto& activation : opserve::reference::Activations()) {
    sweep.models.emplace_back(activation.name);
  }
  std::vector<std::string> backends = {"cpu"};
  unsigned threads = std::max(1U, std::thread::hardware_concurrency());

  CLI::App app("Checks activations on every float32 input against their error bound.");
  app.add_option("activations", sweep.models, "Such as gelu or 'elu(alpha=2)'; all by default");
  app.add_option("--backend", backends, "Comma-separated")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->capture_default_str();
  app.add_option("--stride", sweep.stride, "Take one input in this many")
      ->check(CLI::Range(1, 1 << 30));
  app.add_option("--threads", threads, "Each opens every device")->check(CLI::Range(1, 1024));
  CLI11_PARSE(app, argc, argv);

  const absl::Status status = opserve::conformance::Main(sweep, backends, threads);
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
