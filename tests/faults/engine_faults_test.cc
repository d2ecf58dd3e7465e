// The engine on real drivers whose calls fail. With OPSERVE_EVERY_FAULT=1 in the environment, each
// call of each function fails in turn, and not only a sample.
#include <fmt/core.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <future>
#include <memory>
#include <set>
#include <thread>
#include <vector>

#include "engine/devices.h"
#include "engine/engine.h"
#include "tests/faults/drivers.h"
#include "tests/server/eventually.h"
#include "tests/unit/testing.h"

namespace opserve::faults {
namespace {

using enum Kind;
using namespace std::chrono_literals;

const bool kEveryFault = std::getenv("OPSERVE_EVERY_FAULT") != nullptr;

// A job whose result is exact, and unlike that of any job shortly before it.
class Errand {
 public:
  Errand(std::string_view model, const Shape& shape, float factor)
      : job_(MakeJob(model, {Must(Tensor::Allocate({"x", DataType::kFp32, shape}))})) {
    static std::atomic<int> serial = 0;
    const auto value = static_cast<float>(++serial);
    expected_ = factor * value;
    EXPECT_TRUE(job_.AllocateOutputs().ok());
    Fill(job_.inputs[0], value);
    Fill(job_.outputs[0], kUntouched);
  }

  // Whether it was answered rightly. All else must be UNAVAILABLE.
  bool Run(Engine& engine) && {
    const Tensor given = job_.outputs[0];
    const auto answered = std::make_shared<std::promise<absl::StatusOr<Answer>>>();
    job_.done = [answered](auto answer) { answered->set_value(answer); };  // A second one throws.
    auto future = answered->get_future();
    engine.Submit(std::move(job_));
    if (future.wait_for(kPatience) != std::future_status::ready)
      throw std::runtime_error("no answer");
    const absl::StatusOr<Answer> answer = future.get();
    if (answer.ok()) {
      EXPECT_TRUE(Holds(answer->outputs[0], expected_)) << "wrong bytes";
    } else {
      EXPECT_THAT(answer.status(), Fails(absl::StatusCode::kUnavailable));
      // These could be in a caller's shared memory.
      EXPECT_TRUE(Holds(given, kUntouched) || Holds(given, expected_)) << "stale bytes";
    }
    return answer.ok();
  }

 private:
  static constexpr float kUntouched = 0.5;

  static void Fill(const Tensor& tensor, float value) {
    const std::span<std::byte> bytes = tensor.bytes();
    std::memcpy(bytes.data(), &value, sizeof value);
    for (size_t done = sizeof value; done < bytes.size(); done *= 2) {
      std::memcpy(&bytes[done], bytes.data(), std::min(done, bytes.size() - done));
    }
  }

  static bool Holds(const Tensor& tensor, float value) {
    const std::span<std::byte> bytes = tensor.bytes();
    return std::memcmp(bytes.data(), &value, sizeof value) == 0 &&
           std::memcmp(bytes.data(), &bytes[sizeof value], bytes.size() - sizeof value) == 0;
  }

  Job job_;
  float expected_;
};

Errand Negation(int64_t count) { return {"linear(alpha=-1)", {count}, -1}; }

class EngineFaults : public DriverTest {
 protected:
  static std::unique_ptr<Engine> Start(const std::vector<Device>& devices,
                                       Seconds timeout = kPatience) {
    return Must(Engine::Start(devices, {.skip_broken_gpus = true,
                                        .device_timeout = timeout,
                                        .first_backoff = 1ms,
                                        .idle_time = 2ms}));
  }

  absl::StatusOr<std::vector<Device>> Find() const { return ChooseDevices({&driver.backend, 1}); }

  // Whether all was answered rightly: staged tensors; direct ones that grow the arenas, which are
  // then given back; and a launch with others before and after it.
  bool Serve(Engine& engine) const {
    bool right = Negation(100).Run(engine) && Negation(270'000).Run(engine);
    std::this_thread::sleep_for(5ms);
    if (driver.backend == BackendKind::kGlesFragment) return right && Negation(100).Run(engine);
    const std::string step = "resize(height=1, width=1)";
    return right && Errand(fmt::format("{0}|{0}|{0}", step), {1, 9, 1, 1}, 1).Run(engine);
  }

  void ExpectToRecover(Engine& engine) const {
    EXPECT_TRUE(Eventually([&] { return engine.HasDeviceUp() && Serve(engine); }));
  }

  // A device's whole life.
  void Live(const Device& healthy) const {
    absl::StatusOr<std::vector<Device>> devices = Find();
    if (!devices.ok()) {
      EXPECT_THAT(devices.status(), Fails(absl::StatusCode::kUnavailable));
      return;
    }
    EXPECT_EQ(devices->front().name, healthy.name);
    EXPECT_EQ(devices->front().hardware, healthy.hardware);
    const std::unique_ptr<Engine> engine = Start(*devices);
    if (!Serve(*engine)) ExpectToRecover(*engine);
    EXPECT_EQ(engine->inflight_bytes(), 0);
  }

  // The calls of one life, once the driver's caches are warm.
  std::map<std::string, Usage> Rehearse(const std::vector<Device>& devices,
                                        bool with_finding) const {
    EXPECT_TRUE(Serve(*Start(devices)));
    TakeUsage();
    EXPECT_TRUE(Serve(*Start(with_finding ? Must(Find()) : devices)));
    return TakeUsage();
  }

  // The device must come back while the call still hangs, and stay when it returns. False if the
  // call never came.
  bool Outlive(const std::vector<Device>& devices, const Fault& hang) const {
    SCOPED_TRACE(fmt::format("call {} of {} hangs", hang.call, hang.function));
    Inject(hang);
    std::unique_ptr<Engine> engine = Start(devices, kShortTimeout);
    ExpectToRecover(*engine);
    if (!HaveStruck()) engine.reset();  // Some calls come only in closing.
    const bool struck = HaveStruck();
    Heal();
    if (engine) ExpectToRecover(*engine);
    return struck;
  }

  static constexpr Seconds kShortTimeout{0.25};
};

std::set<int> CallsToBreak(const Usage& usage, Kind kind) {
  std::set<int> calls = {kind == kLostContext ? (usage.calls + 1) / 2 : 1};
  if (kind == kOutOfMemory) calls.insert(usage.calls);
  for (int call = 1; call <= usage.calls && (kEveryFault || kind == kFailsLater); ++call) {
    calls.insert(call);
  }
  return calls;
}

TEST_P(EngineFaults, AnyCallMayFail) {
  const std::vector<Device> devices = Must(Find());
  const std::map<std::string, Usage> usages = Rehearse(devices, /*with_finding=*/true);
  ASSERT_GE(usages.at(driver.launch).calls, driver.backend == BackendKind::kGlesFragment ? 3 : 5);
  int faults = 0;
  for (const auto& [function, usage] : usages) {
    for (const Kind kind : usage.kinds) {
      for (const int call : CallsToBreak(usage, kind)) {
        SCOPED_TRACE(
            fmt::format("call {} of {}, fault {}", call, function, static_cast<int>(kind)));
        Inject({function, kind, call});
        Live(devices.front());
        // How often a device rests depends on timing, and so do the numbers of some calls.
        EXPECT_TRUE(HaveStruck() || call > 1);
        faults += HaveStruck();
        Heal();
      }
    }
  }
  fmt::print("{} faults in {} functions\n", faults, usages.size());
}

TEST_P(EngineFaults, AnyStepMayHang) {
  const std::vector<Device> devices = Must(Find());
  const std::map<std::string, Usage> usages = Rehearse(devices, /*with_finding=*/false);
  std::set<std::string> functions = {driver.open, driver.launch, driver.wait};
  for (const auto& [function, usage] : usages) {
    if (kEveryFault) functions.insert(function);
  }
  if (driver.has_extensions) functions.insert(driver.build);
  int hangs = 0;
  for (const std::string& function : functions) {
    const int call = function == driver.open ? 1 : (usages.at(function).calls + 1) / 2;
    hangs += Outlive(devices, {function, kHang, call});
  }
  EXPECT_GE(hangs, kEveryFault ? 1 : std::ssize(functions));
  fmt::print("{} hangs in {} functions\n", hangs, functions.size());
}

TEST_P(EngineFaults, ClosingABrokenDeviceMayHang) {
  Inject({driver.launch, kLostContext});
  EXPECT_TRUE(Outlive(Must(Find()), {driver.close, kHang}));
}

TEST_P(EngineFaults, AnotherDeviceTakesOverTheJob) {
  const Device device = Must(Find()).front();
  const std::unique_ptr<Engine> engine = Start({device, device});
  Inject({driver.launch, kOutOfMemory});
  EXPECT_TRUE(Negation(100).Run(*engine));
  EXPECT_TRUE(HaveStruck());
}

TEST_P(EngineFaults, JobsThatShareAFailedBatchAreEachAnswered) {
  const std::unique_ptr<Engine> engine = Start(Must(Find()));
  Inject({driver.launch, kLostContext, 3});
  std::vector<std::future<void>> callers;
  for (int i = 0; i < 8; ++i) {
    callers.push_back(std::async(std::launch::async, [&, i] {
      int right = 0;
      EXPECT_TRUE(Eventually(
          [&] { return (right += Negation(i % 4 == 0 ? 270'000 : 100).Run(*engine)) == 5; }));
    }));
  }
  for (std::future<void>& caller : callers) caller.get();
  EXPECT_TRUE(HaveStruck());
  EXPECT_EQ(engine->inflight_bytes(), 0);
}

INSTANTIATE_TEST_SUITE_P(Drivers, EngineFaults, EachDriver(), NameOfDriver);

}  // namespace
}  // namespace opserve::faults
