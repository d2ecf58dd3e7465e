#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>
#include <nlohmann/json.hpp>

#include <atomic>
#include <csignal>
#include <iostream>
#include <thread>
#include <utility>

#include "client/cli/commands.h"
#include "client/cli/terminal.h"

namespace opserve::cli {
namespace {

constexpr const char* kDefaultShape = "1,1000";
constexpr const char* kDefaultType = "FP32";
constexpr std::array<std::pair<const char*, double>, 5> kQuantiles = {
    {{"p50", 0.5}, {"p90", 0.9}, {"p99", 0.99}, {"p99.9", 0.999}, {"max", 1}}};

std::atomic<bool> interrupted = false;

// The first signal ends the load in good order, with a report and no shared memory left behind.
void CatchInterrupts() {
  struct sigaction action = {};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

absl::StatusOr<std::vector<Request>> MakeRequests(const BenchArguments& arguments) {
  const absl::StatusOr<Request> given = MakeRequest(arguments.request);
  if (!given.ok()) return given.status();
  const absl::StatusOr<DataType> type = ParseTypeName(arguments.type.value_or(kDefaultType));
  if (!type.ok()) return type.status();
  std::vector<std::string> shapes = arguments.shapes;
  if (shapes.empty() && !given->inputs.empty()) {
    if (!arguments.type) return std::vector{*given};
    return absl::InvalidArgumentError(
        fmt::format("--dtype is for a random x; convert an input as in x:{}=FILE", NameOf(*type)));
  }
  if (shapes.empty()) shapes = {kDefaultShape};
  if (given->inputs.contains("x")) {
    return absl::InvalidArgumentError("x is given twice: --shape makes one too");
  }
  std::vector<Request> requests;
  for (const std::string& shape : shapes) {
    absl::StatusOr<TensorView> x = RandomTensor(*type, shape);
    if (!x.ok()) return x.status();
    requests.emplace_back(*given).inputs["x"] = *std::move(x);
  }
  return requests;
}

// The client of a load test hides no errors, but this call has to get through to a busy server.
absl::StatusOr<Response> CallPatiently(const Client& client, const Request& request) {
  using namespace std::chrono_literals;
  const auto limit = std::chrono::steady_clock::now() + 1s;
  absl::StatusOr<Response> response = client.Call(request);
  while (absl::IsUnavailable(response.status()) && std::chrono::steady_clock::now() < limit) {
    std::this_thread::sleep_for(10ms);
    response = client.Call(request);
  }
  return response;
}

double Ratio(int64_t count, double whole) {
  return whole > 0 ? static_cast<double>(count) / whole : 0;
}

double Microseconds(const Tally& tally, double fraction) {
  return std::chrono::duration<double, std::micro>(tally.latencies.Quantile(fraction)).count();
}

void DrawProgress(double fraction, const Measurement& so_far) {
  constexpr int kWidth = 30;
  const std::string state =
      so_far.seconds > 0
          ? fmt::format("{:.0f} requests/s, {} errors",
                        Ratio(so_far.tally.requests, so_far.seconds), so_far.tally.error_count())
          : "warming up";
  std::cerr << fmt::format("\r[{:<{}}] {:3.0f}%  {}\x1b[K",
                           std::string(static_cast<size_t>(fraction * kWidth), '#'), kWidth,
                           100 * fraction, state);
}

// Each request is first sent once. If one fails, that failure is the measurement.
absl::StatusOr<Measurement> Measure(const Client& client, const BenchArguments& arguments) {
  const absl::StatusOr<std::vector<Request>> requests = MakeRequests(arguments);
  if (!requests.ok()) return requests.status();
  std::vector<Sample> samples;
  for (const Request& request : *requests) {
    absl::StatusOr<Response> response = CallPatiently(client, request);
    if (!response.ok()) {
      Measurement failed;
      failed.tally.Add(request, response, {});
      return failed;
    }
    samples.push_back({request, *std::move(response)});
  }

  CatchInterrupts();
  const bool on_terminal = isatty(STDERR_FILENO) != 0;
  absl::StatusOr<Measurement> measurement =
      RunLoad(client, samples, arguments.plan, [&](double fraction, const Measurement& so_far) {
        if (on_terminal) DrawProgress(fraction, so_far);
        return !interrupted;
      });
  if (on_terminal) std::cerr << "\r\x1b[K";
  return measurement;
}

std::string AsJson(const Measurement& measurement) {
  using Json = nlohmann::ordered_json;
  const auto& [tally, seconds, unsent] = measurement;
  Json report = {{"requests", tally.requests},
                 {"errors", tally.error_count()},
                 {"unsent", unsent},
                 {"seconds", seconds},
                 {"requests_per_second", Ratio(tally.requests, seconds)},
                 {"sent_bytes_per_second", Ratio(tally.sent_bytes, seconds)},
                 {"received_bytes_per_second", Ratio(tally.received_bytes, seconds)},
                 {"latency_us", Json::object()},
                 {"mean_batch_size", Ratio(tally.batch_sizes, static_cast<double>(tally.requests))},
                 {"backends", tally.backends},
                 {"errors_by_code", Json::object()}};
  for (const auto& [name, fraction] : kQuantiles) {
    report["latency_us"][name] = Microseconds(tally, fraction);
  }
  for (const auto& [code, alike] : tally.errors) {
    report["errors_by_code"][absl::StatusCodeToString(code)] = alike.count;
  }
  return report.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + '\n';
}

std::string AsTable(const Measurement& measurement) {
  const auto& [tally, seconds, unsent] = measurement;
  std::vector<std::string> latencies;
  for (const auto& [name, fraction] : kQuantiles) {
    latencies.push_back(fmt::format("{} {:.0f}", name, Microseconds(tally, fraction)));
  }
  Table table = {
      {"requests",
       fmt::format("{} in {:.2f} s, and {} errors", tally.requests, seconds, tally.error_count())},
      {"throughput",
       fmt::format("{:.0f} requests/s, {:.1f} MB/s sent, {:.1f} MB/s received",
                   Ratio(tally.requests, seconds), Ratio(tally.sent_bytes, seconds) / 1e6,
                   Ratio(tally.received_bytes, seconds) / 1e6)},
      {"latency", fmt::format("{} µs", fmt::join(latencies, ", "))},
      {"batch size",
       fmt::format("{:.1f}", Ratio(tally.batch_sizes, static_cast<double>(tally.requests)))}};
  for (const auto& [name, count] : tally.backends) {
    table.push_back(
        {"on " + name,
         fmt::format("{:.1f}%", Ratio(100 * count, static_cast<double>(tally.requests)))});
  }
  if (unsent > 0) table.push_back({"unsent", fmt::format("{}: the rate was too high", unsent)});
  return FormatTable(std::move(table));
}

}  // namespace

absl::Status RunBench(const Client& client, const BenchArguments& arguments) {
  const absl::StatusOr<Measurement> measurement = Measure(client, arguments);
  if (!measurement.ok()) return measurement.status();
  const Tally& tally = measurement->tally;
  if (arguments.json) {
    std::cout << AsJson(*measurement);
  } else if (tally.requests > 0) {
    std::cout << AsTable(*measurement);
  }
  for (const auto& [code, alike] : tally.errors) {
    std::cerr << fmt::format("{} x {}: {}\n", alike.count, absl::StatusCodeToString(code),
                             Escape(alike.example));
  }
  if (tally.requests > 0) return absl::OkStatus();
  if (tally.error_count() > 0) return absl::AbortedError("no request succeeded");
  if (interrupted) return absl::AbortedError("interrupted before any request was measured");
  if (measurement->unsent > 0) return absl::AbortedError("no request could be sent in time");
  return absl::AbortedError(
      "no request was due in the measured time; raise --duration, or --rate if there is one");
}

}  // namespace opserve::cli
