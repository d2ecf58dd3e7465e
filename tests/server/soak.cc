// soak SECONDS [FLAG...]: starts an opserved with those flags, and checks every answer to a mix of
// operators, sizes, streams and shared memory, while other callers time out and hang up.
#include <absl/synchronization/mutex.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <filesystem>
#include <fstream>
#include <future>
#include <thread>

#include "opserve/client.h"
#include "tests/server/eventually.h"
#include "tests/server/random_work.h"
#include "tests/server/server_process.h"

namespace opserve {
namespace {

using namespace std::chrono_literals;
using Item = RandomWork::Item;

constexpr size_t kRegionBytes = size_t{32} << 20;

enum class Way : uint8_t { kUnary, kStream, kSharedMemory };

class Soak {
 public:
  Soak(std::string address, std::vector<std::string> backends)
      : address_(std::move(address)), backends_(std::move(backends)) {
    RandomWork work(1);
    for (int i = 0; i < 4000; ++i)
      items_.push_back(work.Next(i % 500 == 0 ? 600 : (i % 50 == 0 ? 30 : 1)));
    largest_ = &*std::ranges::max_element(items_, {},
                                          [](const Item& item) { return item.expected.size(); });
  }

  // Keeps calls in flight. None may fail, and none is retried.
  void Call(const std::stop_token& stop, Way way, unsigned seed) {
    const Client client = Connect();
    const Stream stream = client.OpenStream();
    const size_t in_flight = way == Way::kSharedMemory ? 1 : 16;
    std::optional<SharedMemory> memory;
    std::mt19937 random(seed);
    std::deque<std::pair<const Item*, std::future<absl::StatusOr<Response>>>> calls;
    for (int64_t count = 0; !stop.stop_requested() || !calls.empty(); ++count) {
      while (!calls.empty() && (calls.size() == in_flight || stop.stop_requested())) {
        Judge(*calls.front().first, calls.front().second.get());
        calls.pop_front();
      }
      if (stop.stop_requested()) continue;
      const Item& item = items_[random() % items_.size()];
      Request request = RequestFor(item, random);
      if (way == Way::kSharedMemory) {
        if (count % 1000 == 0) {
          memory.reset();  // First, since a container's /dev/shm may not hold two.
          memory = client.CreateSharedMemory(kRegionBytes).value();
        }
        MoveInto(memory->bytes(), item, request);
      }
      calls.emplace_back(
          &item, way == Way::kStream ? stream.CallAsync(request) : client.CallAsync(request));
    }
  }

  // Starts calls, and leaves them: by a deadline, or by closing its connection.
  void Abandon(const std::stop_token& stop) {
    std::mt19937 random(0);
    while (!stop.stop_requested()) {
      const Client client = Connect();
      const Stream stream = client.OpenStream();
      for (int i = 0; i < 8; ++i) {
        const Item& item = random() % 16 == 0 ? *largest_ : items_[random() % items_.size()];
        Request request = RequestFor(item, random);
        if (i % 4 < 2) request.timeout = absl::Microseconds(random() % 3000);
        const auto done = [this, &item](const absl::StatusOr<Response>& response) {
          const bool left =
              absl::IsCancelled(response.status()) || absl::IsDeadlineExceeded(response.status());
          left ? void(++abandoned) : Judge(item, response);
        };
        i % 2 == 0 ? client.CallAsync(request, done) : stream.CallAsync(request, done);
      }
      std::this_thread::sleep_for(std::chrono::microseconds(random() % 6000));
      ++disconnects;
    }
  }

  std::atomic<int64_t> right = 0;
  std::atomic<int64_t> wrong = 0;
  std::atomic<int64_t> lost = 0;
  std::atomic<int64_t> on_gpu = 0;
  std::atomic<int64_t> abandoned = 0;
  std::atomic<int64_t> disconnects = 0;

 private:
  Client Connect() const {
    return Client::Create(address_, {.retry_for = absl::ZeroDuration()}).value();
  }

  Request RequestFor(const Item& item, std::mt19937& random) const {
    Request request = {.model = item.model, .backend = backends_[random() % backends_.size()]};
    for (const auto& [name, shape, values] : item.inputs)
      request.inputs[name] = TensorView::Of(values, shape);
    return request;
  }

  static void MoveInto(std::span<std::byte> room, const Item& item, Request& request) {
    for (auto& [name, input] : request.inputs) {
      std::ranges::copy(input.bytes, room.begin());
      input.bytes = room.first(input.bytes.size());
      room = room.subspan(input.bytes.size());
    }
    request.outputs[item.output] = room;
  }

  void Judge(const Item& item, const absl::StatusOr<Response>& response) {
    if (!response.ok()) {
      if (++lost <= 10) fmt::print("{}: {}\n", item.model, response.status().ToString());
    } else if (!item.IsAnsweredBy(response->Values<float>(item.output).value())) {
      if (++wrong <= 10) fmt::print("{}: wrong on {}\n", item.model, response->backend);
    } else {
      ++right;
      if (response->backend != "cpu") ++on_gpu;
    }
  }

  const std::string address_;
  const std::vector<std::string> backends_;
  std::vector<Item> items_;
  const Item* largest_;
};

// Less what is shared, such as callers' regions.
size_t ResidentMiB(pid_t pid) {
  size_t size = 0;
  size_t resident = 0;
  size_t shared = 0;
  std::ifstream(fmt::format("/proc/{}/statm", pid)) >> size >> resident >> shared;
  return (resident - shared) * getpagesize() >> 20;
}

ptrdiff_t OpenFiles(pid_t pid) {
  return std::distance(std::filesystem::directory_iterator(fmt::format("/proc/{}/fd", pid)), {});
}

bool Run(std::chrono::duration<double> duration, std::vector<std::string> flags) {
  flags.emplace_back("--allow-shared-memory");
  ServerProcess server(flags);
  std::vector<std::string> backends = {""};
  for (const char* name : {"cpu", "opencl", "gles"}) {
    if (server.Log().find(fmt::format("Running on {}:", name)) != std::string::npos)
      backends.emplace_back(name);
  }

  Soak soak(server.address(), backends);
  {
    std::vector<std::jthread> callers;
    for (const Way way :
         {Way::kUnary, Way::kUnary, Way::kStream, Way::kStream, Way::kSharedMemory}) {
      callers.emplace_back(std::bind_front(&Soak::Call, &soak), way, callers.size());
    }
    callers.emplace_back(std::bind_front(&Soak::Abandon, &soak));
    for (int tenth = 1; tenth <= 10; ++tenth) {
      std::this_thread::sleep_for(duration / 10);
      fmt::print("{:5.0f} s: {} answers, {} MiB resident, {} open files\n",
                 duration.count() * tenth / 10, soak.right.load(), ResidentMiB(server.pid()),
                 OpenFiles(server.pid()));
    }
  }
  const bool drained = Eventually([&] { return server.Metric("opserve_inflight_bytes") == 0; });
  const bool no_fault = server.Log().find("[error]") == std::string::npos;
  const int exit_code = server.Stop();
  fmt::print("{} right ({} on a GPU back end), {} wrong, {} lost; {} abandoned, {} disconnects\n",
             soak.right.load(), soak.on_gpu.load(), soak.wrong.load(), soak.lost.load(),
             soak.abandoned.load(), soak.disconnects.load());
  if (!drained || !no_fault || exit_code != 0) {
    fmt::print("The server kept memory, logged an error or crashed:\n{}", server.Log());
    return false;
  }
  return soak.right > 0 && soak.wrong == 0 && soak.lost == 0;
}

}  // namespace
}  // namespace opserve

int main(int argc, char** argv) try {
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  const std::vector<std::string> words(argv, argv + argc);
  const std::chrono::duration<double> duration(std::stod(words.at(1)));
  return opserve::Run(duration, {words.begin() + 2, words.end()}) ? EXIT_SUCCESS : EXIT_FAILURE;
} catch (const std::exception& error) {
  fmt::print(stderr, "usage: soak SECONDS [FLAG...]: {}\n", error.what());
  return EXIT_FAILURE;
}
