#include "opserve/client.h"

#include <sys/mman.h>

#include <atomic>
#include <numeric>
#include <thread>

#include "tests/client/fake_server.h"
#include "tests/client/testing.h"
#include "tests/server/eventually.h"
#include "tests/server/server_process.h"

namespace opserve {
namespace {

using absl::StatusCode;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::IsEmpty;

class ClientTest : public ::testing::Test {
 protected:
  ServerProcess server_;
  const Client client_ = Client::Create(server_.address()).value();
  const std::vector<float> x_ = {-1, 0, 2};
};

TEST_F(ClientTest, GivesTypedResults) {
  const Response response = client_.Call(Apply("relu", x_)).value();
  EXPECT_THAT(Y<float>(response), ElementsAre(0, 0, 2));
  EXPECT_THAT(response.Find("y")->shape, ElementsAre(3));
  EXPECT_FALSE(response.Find("y")->quantization);
  EXPECT_EQ(response.backend, "cpu");
  EXPECT_EQ(response.batch_size, 1);
  EXPECT_THAT(response.Values<int32_t>("y"), IsInvalid("FP32, not INT32"));
  EXPECT_THAT(response.Values<float>("z"), Fails(StatusCode::kNotFound, "no output z, only y"));
}

TEST_F(ClientTest, TakesScalarsAndEmptyTensors) {
  const auto scalar =
      client_.Call({.model = "abs", .inputs = {{"x", TensorView::Of(std::span(x_).first(1), {})}}});
  EXPECT_THAT(Y<float>(scalar), ElementsAre(1));
  EXPECT_THAT(scalar->Find("y")->shape, IsEmpty());
  EXPECT_THAT(Y<float>(client_.Call(Apply<float>("abs", {}))), IsEmpty());
}

TEST_F(ClientTest, SendsAttributesAsParameters) {
  Request request = Apply("linear", x_);
  request.parameters = {{"alpha", 0.5}, {"beta", 3}, {"x_dtype", "FP32"}};
  EXPECT_THAT(Y<float>(client_.Call(request)), ElementsAre(2.5, 3, 4));
  request.parameters = {{"alhpa", true}};
  EXPECT_THAT(client_.Call(request), IsInvalid("alhpa"));
}

TEST_F(ClientTest, CarriesScaleAndZeroPointBothWays) {
  const std::vector<int8_t> x = {5, 5, 5, 5};
  Request request = Apply("softmax", x);
  request.inputs["x"].quantization = {.scale = 0.25, .zero_point = -3};
  const absl::StatusOr<Response> response = client_.Call(request);
  EXPECT_THAT(Y<int8_t>(response), ElementsAre(-64, -64, -64, -64));
  EXPECT_THAT(response->Find("y")->quantization.value(), FieldsAre(1.0 / 256, -128));
  request.inputs["x"].quantization->zero_point = 128;
  EXPECT_THAT(client_.Call(request), IsInvalid("128"));
}

TEST_F(ClientTest, PinsABackEnd) {
  Request request = Apply("relu", x_);
  request.backend = "cpu";
  EXPECT_EQ(client_.Call(request).value().backend, "cpu");
  request.backend = "opencl";
  EXPECT_THAT(client_.Call(request).status().ToString(), ::testing::HasSubstr("opencl"));
}

TEST_F(ClientTest, PassesOnTheServersErrors) {
  EXPECT_THAT(client_.Call(Apply("sofmax", x_)), Fails(StatusCode::kNotFound, "softmax"));
  EXPECT_THAT(client_.CallAsync(Apply("sofmax", x_)).get(),
              Fails(StatusCode::kNotFound, "softmax"));
}

TEST_F(ClientTest, RefusesAShapeThatDoesNotMatchTheMemory) {
  const Request request = {.model = "relu", .inputs = {{"x", TensorView::Of(x_, {2, 2})}}};
  const auto refused = IsInvalid("input x: FP32 [2, 2] takes 16 bytes, not 12");
  EXPECT_THAT(client_.Call(request), refused);
  EXPECT_THAT(client_.CallAsync(request).get(), refused);
}

TEST_F(ClientTest, RefusesInputsPastWhatAMessageHoldsWithoutReadingThem) {
  constexpr int64_t kSize = int64_t{1} << 31;
  void* memory = mmap(nullptr, kSize, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  const TensorView x = TensorView::Of(std::span(static_cast<uint8_t*>(memory), kSize), {kSize});
  EXPECT_THAT(client_.Call({.model = "relu", .inputs = {{"x", x}}}),
              Fails(StatusCode::kResourceExhausted, "2 GiB"));
  munmap(memory, kSize);
}

TEST_F(ClientTest, FeedsALargeOutputBackInAndThenLetsGoOfIt) {
  std::vector<float> x(2 << 20);
  std::iota(x.begin(), x.end(), 0.0F);
  const TensorView negated = client_.Call(Apply("linear(alpha=-1)", x)).value().Find("y").value();
  EXPECT_TRUE(Y<float>(client_.Call({.model = "abs", .inputs = {{"x", negated}}})) == x);
  EXPECT_TRUE(Eventually([&] { return negated.owner.use_count() == 1; }));
}

TEST_F(ClientTest, IsDoneWithBorrowedMemoryWhenCallAsyncReturns) {
  std::vector<float> x(1 << 20, 3);
  auto future = client_.CallAsync(Apply("relu", x));
  std::ranges::fill(x, -1);
  EXPECT_EQ(std::ranges::count(Y<float>(future.get()), 3), std::ssize(x));
}

TEST_F(ClientTest, GivesEachThreadItsOwnAnswers) {
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 8; ++thread) {
    threads.emplace_back([this, thread] {
      for (int call = 0; call < 50; ++call) {
        const std::vector<float> a(call + 1, static_cast<float>(thread));
        const std::vector<float> b(thread + 1, static_cast<float>(call));
        auto future = client_.CallAsync(Apply("relu", a));
        EXPECT_EQ(Y<float>(client_.Call(Apply("relu", b))), b);
        EXPECT_EQ(Y<float>(future.get()), a);
      }
    });
  }
}

TEST_F(ClientTest, LetsACallbackMakeCalls) {
  std::promise<absl::StatusOr<Response>> last;
  client_.CallAsync(Apply("abs", x_), [&](const absl::StatusOr<Response>& first) {
    const std::vector<float> second = Y<float>(client_.Call(Apply("square", Y<float>(first))));
    client_.CallAsync(Apply("square", second),
                      [&](const absl::StatusOr<Response>& third) { last.set_value(third); });
  });
  EXPECT_THAT(Y<float>(last.get_future().get()), ElementsAre(1, 0, 16));
}

TEST_F(ClientTest, DescribesTheServer) {
  const ServerStatus status = client_.GetStatus().value();
  EXPECT_EQ(status.version, OPSERVE_VERSION);
  EXPECT_TRUE(status.ready);
  EXPECT_THAT(status.devices, ElementsAre(FieldsAre("cpu", ::testing::Ne(""), false, true)));

  const OperatorList list = client_.ListOperators().value();
  const auto pool = std::ranges::find(list.operators, "roi_pool", &OperatorInfo::name);
  ASSERT_NE(pool, list.operators.end());
  EXPECT_THAT(pool->inputs, ElementsAre("x", "rois"));
  EXPECT_THAT(pool->outputs, ElementsAre("y"));
  EXPECT_THAT(pool->types, Contains("FP32"));
  EXPECT_THAT(pool->attributes, Contains(FieldsAre("pooled_h", ::testing::Ne(""), "", true)));
  EXPECT_THAT(pool->attributes, Contains(FieldsAre("variant", ::testing::Ne(""), "caffe", false)));
  EXPECT_THAT(list.chain_attributes, Contains(::testing::Field(&AttributeInfo::name, "x_scale")));
}

TEST_F(ClientTest, ReadsSeveralOutputsAndSendsBools) {
  const std::vector<float> x = {3, -1, 2};
  const Response response = client_
                                .Call({.model = "abs | top_k",
                                       .inputs = {{"x", TensorView::Of(x, {3})}},
                                       .parameters = {{"k", 2}, {"largest", false}}})
                                .value();
  EXPECT_THAT(Elements<float>(response.Find("values")), ElementsAre(1, 2));
  EXPECT_THAT(Elements<int64_t>(response.Find("indices")), ElementsAre(1, 2));
}

TEST_F(ClientTest, ReadsIntoTheCallersBuffer) {
  std::vector<float> x(300'000);  // Enough to arrive in several slices.
  std::iota(x.begin(), x.end(), 0.0F);
  std::vector<float> y(x.size() + 1, -1);
  Request request = Apply("relu", x);
  request.outputs = {{"y", std::as_writable_bytes(std::span(y))}};
  const Response response = client_.Call(request).value();
  EXPECT_EQ(response.Values<float>("y")->data(), y.data());
  EXPECT_EQ(response.Values<float>("y")->size(), x.size());
  x.push_back(-1);
  EXPECT_TRUE(y == x);
}

TEST_F(ClientTest, GivesOnlyTheOutputsThatAreAskedFor) {
  Request request = Apply("top_k(k=1)", x_);
  request.outputs = {{"indices", {}}};
  const Response response = client_.Call(request).value();
  ASSERT_EQ(response.outputs.size(), 1);
  EXPECT_THAT(Elements<int64_t>(response.Find("indices")), ElementsAre(2));
}

TEST_F(ClientTest, LeavesAloneABufferThatWillNotDo) {
  std::vector<float> y(4, 7);
  const std::span<std::byte> bytes = std::as_writable_bytes(std::span(y));
  Request request = Apply("relu", x_);
  request.outputs = {{"y", bytes.first(11)}};
  EXPECT_THAT(client_.Call(request), IsInvalid("y takes 12 bytes; its buffer has 11"));
  request.outputs = {{"y", bytes.subspan(1)}};
  EXPECT_THAT(client_.Call(request), IsInvalid("not aligned for FP32"));
  EXPECT_THAT(y, ElementsAre(7, 7, 7, 7));
}

TEST(ConnectionTest, RefusesWhatIsNotAnAddress) {
  for (const char* address : {"", "localhost", "8001", ":8001", "localhost:", "localhost:70000",
                              "http://localhost:8001", "unix:", "::1:8001", "localhost:8001,"}) {
    EXPECT_THAT(Client::Create(address), IsInvalid("HOST:PORT")) << address;
  }
}

TEST(ConnectionTest, FindsAServerThatStartsLater) {
  const TempFolder folder;
  const std::string address = "unix:" + folder.Path("socket");
  const Client client = Client::Create(address, kNoPatience).value();
  EXPECT_THAT(client.GetStatus(), Fails(StatusCode::kUnavailable, address));
  const ServerProcess server({"--backend=cpu", "--listen=" + address});
  EXPECT_TRUE(Eventually([&] { return client.GetStatus().ok(); }));
}

class FaultTest : public ::testing::Test {
 protected:
  const FakeServer server_;
  std::optional<Client> client_ = Client::Create(server_.address()).value();
  const Request stall_ = {.model = "stall"};
};

TEST_F(FaultTest, ADeadlineEndsAStalledCall) {
  const auto late = Fails(StatusCode::kDeadlineExceeded, server_.address());
  const Request request = {.model = "stall", .timeout = absl::Milliseconds(20)};
  EXPECT_THAT(client_->Call(request), late);
  EXPECT_THAT(client_->CallAsync(request).get(), late);
  EXPECT_THAT(Client::Create(server_.address(), {absl::Milliseconds(20)})->Call(stall_), late);
  const Request patient = {.model = "control", .timeout = absl::InfiniteDuration()};
  EXPECT_EQ(client_->Call(patient).status(), absl::OkStatus());
}

TEST_F(FaultTest, DestructionCancelsCallsAndWaitsForTheirCallbacks) {
  const Client& client = *client_;
  std::atomic<int> cancelled = 0;
  const auto count = [&](const absl::StatusOr<Response>& response) {
    cancelled += absl::IsCancelled(response.status()) ? 1 : 0;
  };
  for (int i = 0; i < 4; ++i) {
    client.CallAsync(stall_, [&](const absl::StatusOr<Response>& response) {
      count(response);
      client.CallAsync(stall_, count);
    });
  }
  auto blocked = std::async(std::launch::async, [&] { return client.Call(stall_); });
  ASSERT_TRUE(Eventually([&] { return server_.calls().size() == 5; }));
  client_.reset();
  EXPECT_EQ(cancelled, 8);
  EXPECT_THAT(blocked.get(), Fails(StatusCode::kCancelled, ""));
}

TEST_F(FaultTest, ACallbackMayDestroyTheClient) {
  auto stalled = client_->CallAsync(stall_);
  std::promise<void> returned;
  client_->CallAsync({.model = "control"}, [&](const absl::StatusOr<Response>&) {
    returned.get_future().wait();
    client_.reset();
  });
  returned.set_value();
  EXPECT_THAT(stalled.get(), Fails(StatusCode::kCancelled, ""));
}

TEST_F(FaultTest, SendsThePriority) {
  ASSERT_EQ(client_->Call({.model = "plain", .priority = 2}).status(), absl::OkStatus());
  EXPECT_EQ(server_.calls().at(0).priority, 2);
}

TEST_F(FaultTest, AnAnswerMustFillTheCallersBuffer) {
  std::array<std::byte, 4> z{};
  EXPECT_THAT(client_->Call({.model = "plain", .outputs = {{"z", z}}}),
              Fails(StatusCode::kInternal, "lacks the output z"));
}

TEST_F(FaultTest, MalformedAnswersAreErrors) {
  const std::map<std::string, std::string> causes = {{"short", "should be 4 bytes, not 3"},
                                                     {"negative", "[-1]"},
                                                     {"overflow", "no tensor can"},
                                                     {"type", "BYTES"},
                                                     {"unpaired", "contents for 0"},
                                                     {"nothing", "0 outputs"},
                                                     {"scale", "a real scale"}};
  for (const auto& [fault, cause] : causes) {
    EXPECT_THAT(client_->Call({.model = fault}), Fails(StatusCode::kInternal, cause));
    EXPECT_THAT(client_->OpenStream().CallAsync({.model = fault}).get(),
                Fails(StatusCode::kInternal, cause));
  }
}

}  // namespace
}  // namespace opserve
