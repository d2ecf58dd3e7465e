// A running server: its metrics, many callers at once, callers that leave, and stopping.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <atomic>
#include <future>
#include <thread>

#include "tests/server/caller.h"
#include "tests/server/eventually.h"
#include "tests/server/random_work.h"
#include "tests/server/scratch_folder.h"
#include "tests/server/server_process.h"

namespace opserve {
namespace {

using namespace std::chrono_literals;
using enum absl::StatusCode;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

TEST(Http, ServesHealthAndNothingElse) {
  const ServerProcess server;
  EXPECT_THAT(server.HttpGet("/healthz"), StartsWith("200\n"));
  EXPECT_THAT(server.HttpGet("/readyz"), StartsWith("200\n"));
  EXPECT_THAT(server.HttpGet("/"), StartsWith("404\n"));
}

TEST(Metrics, CountRequestsByModelAndCode) {
  const ServerProcess server;
  const Caller caller(server.address());
  for (const char* model : {"elu", "ELU(alpha=2)", "elu(x_scale=1)", "no\"such\nthing", "nor"}) {
    caller.Infer(VectorRequest(model, {1})).IgnoreError();
  }
  EXPECT_EQ(server.Metric(R"(opserve_requests_total{code="OK",model="elu"})"), 2);
  EXPECT_EQ(server.Metric(R"(opserve_requests_total{code="INVALID_ARGUMENT",model="elu"})"), 1);
  EXPECT_EQ(server.Metric(R"(opserve_request_duration_seconds_count{model="elu"})"), 3);
  EXPECT_EQ(server.Metric(R"(opserve_queue_duration_seconds_count{model="elu"})"), 2);
  EXPECT_EQ(server.Metric(R"-(opserve_request_duration_seconds_count{model="(invalid)"})-"), 2);
  const std::string page = server.HttpGet("/metrics");
  EXPECT_THAT(page, testing::Not(HasSubstr("such")));
  EXPECT_THAT(page,
              ContainsRegex(R"(device_up\{backend="cpu",device="[^"]+",hardware="false"\} 1)"));
}

TEST(Metrics, CountersAreThereBeforeTheyRise) {
  const ServerProcess server;
  EXPECT_EQ(server.Metric(R"-(opserve_requests_total{code="NOT_FOUND",model="(invalid)"})-"), 0);
  EXPECT_EQ(server.Metric(R"-(opserve_requests_total{code="UNAVAILABLE",model="(unread)"})-"), 0);
  EXPECT_EQ(server.Metric(R"-(opserve_requests_total{code="OK",model="(other)"})-"), 0);
  ASSERT_THAT(Caller(server.address()).Infer(VectorRequest("elu", {1})).status(), Is(kOk));
  EXPECT_EQ(server.Metric(R"(opserve_requests_total{code="UNAVAILABLE",model="elu"})"), 0);
}

TEST(Metrics, TimeEachStageOnADevice) {
  const ServerProcess server({"--backend=cpu,opencl,gles,gles-fragment"});
  for (const char* backend : {"opencl", "gles", "gles-fragment"}) {
    Request request = VectorRequest("relu", std::vector<float>(100'000));
    (*request.mutable_parameters())["backend"].set_string_param(backend);
    const auto response = Caller(server.address()).Infer(request);
    EXPECT_EQ(response.value().parameters().at("backend").string_param(), backend);
    for (const char* stage : {"upload", "compute", "download"}) {
      const std::string labels = fmt::format(R"({{backend="{}",stage="{}"}})", backend, stage);
      EXPECT_EQ(server.Metric("opserve_stage_duration_seconds_count" + labels), 1) << labels;
      EXPECT_GT(server.Metric("opserve_stage_duration_seconds_sum" + labels), 0) << labels;
    }
  }
}

TEST(Placement, WhatFragmentShadersLackGoesElsewhereOrIsUnimplemented) {
  const Request softmax = VectorRequest("softmax", {1, 1});
  const ServerProcess alone({"--backend=gles-fragment"});
  EXPECT_THAT(Caller(alone.address()).Infer(softmax).status(), Is(kUnimplemented));

  const ServerProcess with_cpu({"--backend=gles-fragment,cpu"});
  const auto response = Caller(with_cpu.address()).Infer(softmax);
  EXPECT_EQ(response.value().parameters().at("backend").string_param(), "cpu");
  EXPECT_THAT(Values(response), testing::ElementsAre(0.5, 0.5));
}

TEST(Metrics, CallersCannotGrowTheModelLabel) {
  const ServerProcess server;
  const Caller caller(server.address());
  for (int bits = 0; bits < 512; ++bits) {
    std::string chain = "relu";
    for (int i = 0; i < 9; ++i) chain += (bits >> i & 1) != 0 ? "|abs" : "|relu";
    caller.Infer(VectorRequest(chain, {1})).IgnoreError();
  }
  EXPECT_EQ(server.Metric(R"-(opserve_request_duration_seconds_count{model="(other)"})-"), 256);
  EXPECT_THAT(caller.Infer(VectorRequest("exp", {1})).status(), Is(kOk));
  EXPECT_EQ(server.Metric(R"(opserve_requests_total{code="OK",model="exp"})"), 1);
}

constexpr int kCallers = 64;
constexpr int kCallsEach = 20;

// Makes its calls, with a bad one among them, and counts the answers that shared a launch.
void CallAndCheck(const std::string& address, const std::string& backend, int seed,
                  std::atomic<int>& shared) {
  const Caller caller(address);
  // When threads connect at once, gRPC 1.51 can read an errno that Abseil has overwritten.
  ASSERT_TRUE(Eventually([&] { return caller.CallWithBytes(kInference + "ServerLive", "").ok(); }));
  RandomWork work(seed);
  for (int i = 0; i < kCallsEach; ++i) {
    if (i == seed % kCallsEach) {
      EXPECT_THAT(caller.Infer(VectorRequest("softmax(axis=3)", {1})).status(),
                  Is(kInvalidArgument));
    }
    const RandomWork::Item item = work.Next();
    const auto response = caller.Infer(item.AsMessage());
    ASSERT_THAT(response.status(), Is(kOk));
    EXPECT_EQ(response->parameters().at("backend").string_param(), backend);
    if (response->parameters().at("batch_size").int64_param() > 1) ++shared;
    ASSERT_TRUE(item.IsAnsweredBy(Values(response))) << item.model << ", seed " << seed;
  }
}

class ManyCallers : public testing::TestWithParam<std::string> {};

TEST_P(ManyCallers, ShareLaunchesAndEachGetsItsOwnAnswer) {
  const ServerProcess server({"--backend", GetParam()});
  std::atomic<int> shared = 0;
  {
    std::vector<std::jthread> callers;
    for (int seed = 0; seed < kCallers; ++seed) {
      callers.emplace_back(CallAndCheck, server.address(), GetParam(), seed, std::ref(shared));
    }
  }
  const std::string labels = fmt::format(R"({{backend="{}"}})", GetParam());
  const double requests = server.Metric("opserve_batch_requests_sum" + labels).value();
  const double launches = server.Metric("opserve_batch_requests_count" + labels).value();
  fmt::print("{}: {} requests in {} launches\n", GetParam(), requests, launches);
  EXPECT_EQ(requests, kCallers * kCallsEach);
  const bool runs_at_once = GetParam() == "cpu";
  EXPECT_EQ(launches == requests, runs_at_once);
  EXPECT_EQ(shared == 0, runs_at_once);
}

INSTANTIATE_TEST_SUITE_P(Backends, ManyCallers, testing::Values("cpu", "opencl", "gles"),
                         [](const auto& test) { return test.param; });

// A server, and a request of 4 MiB that keeps it busy long enough to be caught in flight.
class SlowCall : public testing::Test {
 protected:
  static constexpr int64_t kBoxes = 1000;

  SlowCall() {
    std::vector<float> rois;
    for (int i = 0; i < kBoxes; ++i) rois.insert(rois.end(), {0, 0, 0, 255, 255});
    AddInput(slow_, "x", {1, 16, 256, 256}, std::vector<float>(16 << 16, 7));
    AddInput(slow_, "rois", {kBoxes, 5}, rois);
  }

  // Returns once the server holds the request, or has already answered it.
  std::future<absl::StatusOr<Response>> Begin(const Caller& caller,
                                              const ServerProcess& server) const {
    auto call = std::async(std::launch::async, [&] { return caller.Infer(slow_); });
    EXPECT_TRUE(Eventually([&] {
      return InflightBytes(server) > 0 || call.wait_for(0s) == std::future_status::ready;
    }));
    return call;
  }

  static double InflightBytes(const ServerProcess& server) {
    return server.Metric("opserve_inflight_bytes").value();
  }

  void ExpectServerGoesOn() {
    EXPECT_TRUE(Eventually([&] { return InflightBytes(server_) == 0; }));
    EXPECT_THAT(Values(Caller(server_.address()).Infer(VectorRequest("abs", {-3}))),
                ElementsAre(3));
    EXPECT_EQ(server_.Stop(), 0) << server_.Log();
  }

  // A connection that the test can cut.
  int Connect() const {
    sockaddr_un name{.sun_family = AF_UNIX};
    socket_path_.copy(name.sun_path, sizeof name.sun_path - 1);
    const int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    EXPECT_EQ(connect(connection, reinterpret_cast<const sockaddr*>(&name), sizeof name), 0);
    return connection;
  }

  ScratchFolder folder_;
  std::string socket_path_ = folder_.path() + "/socket";
  ServerProcess server_{{"--backend=cpu", "--listen=unix:" + socket_path_}};
  Request slow_ = FromText("model_name: 'roi_pool(pooled_h=1, pooled_w=1)'");
};

TEST_F(SlowCall, ThatTimesOutHarmsNoOne) {
  {
    const Caller caller(server_.address());
    // The deadline passes while the request is sent, while it waits, and while it runs.
    for (const auto timeout : {0ms, 1ms, 3ms, 30ms, 30ms}) {
      EXPECT_THAT(caller.Infer(slow_, timeout).status(),
                  testing::AnyOf(Is(kDeadlineExceeded), Is(kOk)));
    }
  }
  ExpectServerGoesOn();
}

TEST_F(SlowCall, MakesAWaitingCallExpireBeforeItRuns) {
  const Caller caller(server_.address());
  Request impatient = slow_;
  (*impatient.mutable_parameters())["timeout"].set_int64_param(5000);
  EXPECT_TRUE(Eventually([&] {
    const auto call = Begin(caller, server_);
    return absl::IsDeadlineExceeded(caller.Infer(impatient).status());
  }));
  EXPECT_EQ(server_.Metric(R"(opserve_requests_total{code="DEADLINE_EXCEEDED",model="roi_pool"})"),
            1);
}

TEST_F(SlowCall, WhoseCallerDisconnectsHarmsNoOne) {
  for (const bool while_sending : {true, false}) {
    const int connection = Connect();
    const Caller caller(dup(connection));
    auto call = while_sending ? std::async(std::launch::async, [&] { return caller.Infer(slow_); })
                              : Begin(caller, server_);
    std::this_thread::sleep_for(2ms);
    shutdown(connection, SHUT_RDWR);
    close(connection);
    call.wait();
  }
  ExpectServerGoesOn();
}

TEST_F(SlowCall, IsAnsweredBeforeTheServerStops) {
  const Caller caller(server_.address());
  auto call = Begin(caller, server_);
  EXPECT_EQ(server_.Stop(SIGTERM), 0) << server_.Log();
  EXPECT_EQ(Values(call.get()), std::vector<float>(kBoxes * 16, 7));
  EXPECT_THAT(caller.Infer(VectorRequest("abs", {1})).status(), Is(kUnavailable));
}

// A server that lingered could write to shared memory after its caller had retried elsewhere.
TEST_F(SlowCall, ThatOutlastsTheGracePeriodEndsWithTheProcess) {
  EXPECT_TRUE(Eventually([&] {
    ServerProcess server({"--backend=cpu", "--grace-period=0s"});
    const Caller caller(server.address());
    auto call = Begin(caller, server);
    EXPECT_EQ(server.Stop(), 0);
    const absl::Status status = call.get().status();
    if (status.ok()) return false;
    EXPECT_THAT(status, Is(kUnavailable));
    EXPECT_THAT(server.Log(), HasSubstr("with work left"));
    return true;
  }));
}

TEST(Stop, OnSigintWithADeviceOpen) {
  ServerProcess server({"--backend=opencl"});
  EXPECT_EQ(server.Stop(SIGINT), 0);
  EXPECT_THAT(server.Log(), HasSubstr("Stopped"));
}

}  // namespace
}  // namespace opserve
