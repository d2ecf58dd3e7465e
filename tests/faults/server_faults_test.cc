// What callers and operators see of a real server whose driver fails.
#include <fmt/core.h>

#include <string>

#include "tests/faults/drivers.h"
#include "tests/server/caller.h"
#include "tests/server/eventually.h"
#include "tests/server/server_process.h"

namespace opserve::faults {
namespace {

using enum Kind;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::StartsWith;

class ServerFaults : public DriverTest {
 protected:
  ServerFaults() { ExpectToServe(); }

  absl::StatusOr<Response> Negate(float x) const {
    return caller_.Infer(VectorRequest("linear(alpha=-1)", {x}));
  }

  void ExpectDeviceUp(bool up) const {
    EXPECT_THAT(server_.HttpGet("/readyz"), StartsWith(up ? "200" : "503"));
    EXPECT_THAT(server_.HttpGet("/healthz"), StartsWith("200"));
    EXPECT_THAT(server_.HttpGet("/metrics"),
                ContainsRegex(fmt::format("opserve_device_up[{{][^\n]*[}}] {:d}\n", up)));
  }

  // On a busy machine, a driver's first launch may itself be overdue.
  void ExpectToServe() {
    absl::StatusOr<Response> response;
    ASSERT_TRUE(Eventually([&] { return (response = Negate(++x_)).ok(); })) << server_.Log();
    EXPECT_THAT(Values(response), ElementsAre(-x_));
    ExpectDeviceUp(true);
  }

  void ExpectOutageAfter(const Fault& fault, const std::string& cause) {
    Inject(fault);
    Inject({driver.open, kOutOfMemory, Fault::kEveryCall});
    EXPECT_THAT(Negate(0).status(), Is(absl::StatusCode::kUnavailable, cause));
    ExpectDeviceUp(false);
    EXPECT_THAT(Negate(0).status(), Is(absl::StatusCode::kUnavailable, "is down"));
    EXPECT_THAT(server_.Log(), ContainsRegex("A device is down[^\n]*" + cause));
  }

  ServerProcess server_{
      {fmt::format("--backend={}", NameOf(driver.backend)), "--device-timeout=1s"},
      {"LD_PRELOAD=" FAULTY_DRIVER, "ASAN_OPTIONS=verify_asan_link_order=0"}};
  Caller caller_{server_.address()};
  float x_ = 0;
};

TEST_P(ServerFaults, ALostDeviceIsReportedUntilItOpensAgain) {
  ExpectOutageAfter({driver.launch, kLostContext}, "failed");
  EXPECT_TRUE(Eventually(HaveStruck));
  Heal();
  ExpectToServe();
  EXPECT_TRUE(Eventually(
      [&] { return server_.Log().find("A device is back in service") != std::string::npos; }));
  EXPECT_EQ(server_.Stop(), 0);
}

TEST_P(ServerFaults, ALaunchThatHangsIsAnsweredAndDoesNotHoldUpAStop) {
  ExpectOutageAfter({driver.wait, kHang}, "did not answer in time");
  EXPECT_EQ(server_.Stop(), 0);
}

INSTANTIATE_TEST_SUITE_P(Drivers, ServerFaults, EachDriver(), NameOfDriver);

}  // namespace
}  // namespace opserve::faults
