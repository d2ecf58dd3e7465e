#include <nlohmann/json.hpp>

#include <random>

#include "client/cli/tally.h"
#include "client/cli/workload.h"
#include "tests/client/fake_server.h"
#include "tests/client/shell_test.h"
#include "tests/client/testing.h"

namespace opserve::cli {
namespace {

using Json = nlohmann::json;
using std::chrono::nanoseconds;
using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;

TEST(HistogramTest, AgreesWithSorting) {
  std::mt19937 random(0);
  std::lognormal_distribution<double> spread(12, 4);
  std::vector<int64_t> all(10'000);
  Histogram halves[2];
  for (size_t i = 0; i < all.size(); ++i) {
    all[i] = static_cast<int64_t>(spread(random));
    halves[i % 2].Add(nanoseconds(all[i]));
  }
  halves[0].Merge(halves[1]);
  std::ranges::sort(all);
  for (size_t i = 0; i < all.size(); i += 7) {
    const auto exact = static_cast<double>(all[i]);
    const double fraction = (static_cast<double>(i) + 0.5) / static_cast<double>(all.size());
    EXPECT_NEAR(static_cast<double>(halves[0].Quantile(fraction).count()), exact, 0.004 * exact);
  }
  EXPECT_EQ(halves[0].Quantile(1).count(), all.back());
  EXPECT_EQ(Histogram().Quantile(0.5).count(), 0);
}

TEST(RandomTensorTest, HasTheShapeAndVaries) {
  const std::vector<float> values = Elements<float>(RandomTensor(DataType::kFp32, "2,500"));
  EXPECT_EQ(values.size(), 1000);
  EXPECT_LT(std::ranges::min(values), -1);
  EXPECT_GT(std::ranges::max(values), 1);
  EXPECT_THAT(RandomTensor(DataType::kFp32, "2,"), IsInvalid("the shape is \"2,\""));
}

class BenchTest : public ShellTest {
 protected:
  Json Report(const std::string& arguments, const std::string& address = "", int code = 0) {
    const Outcome outcome = Run(kBench + arguments + " --json", address);
    EXPECT_EQ(outcome.code, code) << arguments << '\n' << outcome.err;
    if (code == 0 && address.empty()) {
      EXPECT_EQ(outcome.err, "");  // It is no terminal, so it gets no progress bar.
    }
    return Json::parse(outcome.out);
  }

  static double PerRequest(const Json& report, const char* rate) {
    return report[rate].get<double>() / report["requests_per_second"].get<double>();
  }

  static inline const std::string kBench = "opserve bench --warmup 0 --duration 0.1 ";
};

TEST_F(BenchTest, CountsWhatTheServerCounts) {
  const ServerProcess server({"--backend=cpu", "--allow-shared-memory"});
  double served = 0;
  for (const std::string mode :
       {"", "--stream", "--concurrency 5 --connections 2", "--concurrency 9 --stream",
        "--concurrency 3 --shared-memory", "--rate 300 --stream --shared-memory"}) {
    const Json report =
        Report("'identity(y_dtype=FP32)' --shape 2,50 --dtype FP16 " + mode, server.address());
    served += report["requests"].get<double>() + 1;  // One comes before the load.
    EXPECT_EQ(server.Metric(R"(opserve_requests_total{code="OK",model="identity"})"), served);
    EXPECT_EQ(report["errors"], 0);
    EXPECT_EQ(report["backends"], Json({{"cpu", report["requests"]}}));
    EXPECT_DOUBLE_EQ(PerRequest(report, "sent_bytes_per_second"), 200);
    EXPECT_DOUBLE_EQ(PerRequest(report, "received_bytes_per_second"), 400);
    EXPECT_GE(report["mean_batch_size"], 1);
    EXPECT_GT(report["latency_us"]["p50"], 0);
    EXPECT_LE(report["latency_us"]["p99"], report["latency_us"]["max"]);
  }
}

TEST_F(BenchTest, KeepsToARateAndUsesShapesInTurn) {
  const Json report = Report("relu --shape 10 --shape 30 --rate 195 --connections 2");
  ASSERT_EQ(report["unsent"].get<int>() + report["requests"].get<int>(), 20);
  if (report["unsent"] == 0) {
    EXPECT_DOUBLE_EQ(PerRequest(report, "sent_bytes_per_second"), 80);
  }
}

TEST_F(BenchTest, SaysSoWhenItCannotKeepUp) {
  // On a stream, because a current gRPC may refuse some of a flood of separate calls.
  const Json report = Report("relu x=1 --rate 1e9 --stream");
  EXPECT_GT(report["unsent"], 9e7);
  // All that were sent were due in the first moments, so the last of them waited the whole time.
  EXPECT_GT(report["latency_us"]["max"], 9e4);
}

TEST_F(BenchTest, WorksWithAServerThatNamesNoBackEndAndCountsErrorsByCode) {
  const FakeServer fake;
  Json report = Report("plain", fake.address());
  EXPECT_EQ(report["backends"], Json::object());
  EXPECT_EQ(report["mean_batch_size"], 1);
  report = Report("fail", fake.address(), /*code=*/1);
  EXPECT_EQ(report["requests"], 0);
  EXPECT_EQ(report["errors_by_code"], Json({{"ABORTED", report["errors"]}}));
}

TEST_F(BenchTest, PrintsATableAndNamesTheCauseOfAFailure) {
  EXPECT_THAT(
      Output(kBench + R"sh('nms(iou_threshold=0.5)' boxes="$DATA/stored.npz" 'scores=[1, 2]')sh"),
      ContainsRegex("0 errors.*requests/s.*p50 .* p99 .*on cpu +100"));
  EXPECT_THAT(Error(kBench + "sofmax"), AllOf(HasSubstr("1 x NOT_FOUND"), HasSubstr("softmax")));
  EXPECT_THAT(Error(kBench + "relu x=1 --shape 2"), HasSubstr("x is given twice"));
  EXPECT_THAT(Error(kBench + "relu x=1 --dtype fp16"), HasSubstr("x:FP16=FILE"));
  EXPECT_THAT(Error("opserve bench relu --rate 0.1 --warmup 0.5 --duration 0.01"),
              HasSubstr("no request was due"));
  for (const std::string flags : {"--rate 5 --concurrency 2", "--concurrency 0", "--rate nan"}) {
    EXPECT_EQ(Run(kBench + "relu " + flags).code, 2) << flags;
  }
}

}  // namespace
}  // namespace opserve::cli
