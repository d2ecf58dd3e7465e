#include <atomic>
#include <mutex>
#include <thread>

#include "opserve/client.h"
#include "tests/client/fake_server.h"
#include "tests/client/pause.h"
#include "tests/client/testing.h"
#include "tests/server/eventually.h"
#include "tests/server/server_process.h"

namespace opserve {
namespace {

using absl::StatusCode;
using ::testing::ElementsAre;

// Notes how calls end, in the order in which they do.
class Endings {
 public:
  Client::Callback Of(int number) {
    return [this, number](const absl::StatusOr<Response>& response) {
      const std::lock_guard lock(mutex_);
      list_.push_back(std::to_string(number) + ' ' +
                      absl::StatusCodeToString(response.status().code()));
    };
  }

  // Those so far, once there are at least `count`.
  std::vector<std::string> Await(size_t count) {
    EXPECT_TRUE(Eventually([&] { return SoFar().size() >= count; }));
    return SoFar();
  }

 private:
  std::vector<std::string> SoFar() {
    const std::lock_guard lock(mutex_);
    return list_;
  }

  std::mutex mutex_;
  std::vector<std::string> list_;
};

class StreamTest : public ::testing::Test {
 protected:
  ServerProcess server_{{"--backend=cpu", "--max-request-bytes=4000000"}};
  const Client client_ = Client::Create(server_.address()).value();
  const Stream stream_ = client_.OpenStream();
  const std::vector<float> x_ = {-1, 0, 2};
};

TEST_F(StreamTest, AnswersInOrderWhateverTheSizes) {
  constexpr int kCalls = 600;
  std::atomic<int> next = 0;
  for (int i = 0; i < kCalls; ++i) {
    const std::vector<float> x(i % 100 == 0 ? 500'000 : i, static_cast<float>(i));
    stream_.CallAsync(Apply("relu", x), [&next, i, x](const absl::StatusOr<Response>& response) {
      EXPECT_TRUE(Y<float>(response) == x);
      EXPECT_EQ(next++, i);
    });
  }
  EXPECT_TRUE(Eventually([&] { return next == kCalls; }));
}

TEST_F(StreamTest, ErrorsKeepTheirCodeAndTheirPlace) {
  Endings endings;
  stream_.CallAsync(Apply("sofmax", x_), endings.Of(1));
  stream_.CallAsync({.model = "relu", .inputs = {{"x", TensorView::Of(x_, {7})}}}, endings.Of(2));
  stream_.CallAsync(Apply("relu", x_), endings.Of(3));
  EXPECT_THAT(endings.Await(3), ElementsAre("1 NOT_FOUND", "2 INVALID_ARGUMENT", "3 OK"));
  EXPECT_EQ(stream_.CallAsync(Apply("sofmax", x_)).get().status(),
            client_.Call(Apply("sofmax", x_)).status());
}

TEST_F(StreamTest, AMessageThatIsTooLargeFailsAlone) {
  Endings endings;
  stream_.CallAsync(Apply("relu", std::vector<float>(3'000'000)), endings.Of(1));
  stream_.CallAsync(Apply("relu", x_), endings.Of(2));
  EXPECT_THAT(endings.Await(2), ElementsAre("1 RESOURCE_EXHAUSTED", "2 OK"));
}

TEST_F(StreamTest, TakesCallsFromManyThreadsAndFromCallbacks) {
  std::atomic<int> right = 0;
  const auto send = [&](int thread) {
    for (int i = 1; i <= 100; ++i) {
      const std::vector<float> x(i, static_cast<float>(thread));
      stream_.CallAsync(Apply("linear(alpha=-1)", x),
                        [&, x](const absl::StatusOr<Response>& first) {
                          stream_.CallAsync(Apply("abs", Y<float>(first)),
                                            [&, x](const absl::StatusOr<Response>& second) {
                                              right += Y<float>(second) == x ? 1 : 1'000'000;
                                            });
                        });
    }
  };
  const std::jthread a(send, 1), b(send, 2), c(send, 3);
  EXPECT_TRUE(Eventually([&] { return right >= 300; }));
  EXPECT_EQ(right, 300);
}

TEST_F(StreamTest, ACallersThreadRunsNoCallbackButItsOwn) {
  const Request malformed = {.model = "relu", .inputs = {{"x", TensorView::Of(x_, {7})}}};
  std::promise<std::thread::id> second;
  stream_.CallAsync(malformed, [&](const auto&) {
    std::jthread([&] {
      stream_.CallAsync(malformed,
                        [&](const auto&) { second.set_value(std::this_thread::get_id()); });
    }).join();
  });
  EXPECT_NE(second.get_future().get(), std::this_thread::get_id());
}

TEST_F(StreamTest, CallsOutliveTheStreamAndFillTheCallersBuffer) {
  std::vector<float> y(3);
  Request request = Apply("abs", x_);
  request.outputs = {{"y", std::as_writable_bytes(std::span(y))}};
  auto future = client_.OpenStream().CallAsync(request);
  EXPECT_EQ(future.get().status(), absl::OkStatus());
  EXPECT_THAT(y, ElementsAre(1, 0, 2));
}

TEST_F(StreamTest, ACallThatExpiresUnsentIsNeverSent) {
  const auto memory = std::make_shared<std::vector<float>>(900'000);
  Request filler = Apply("relu", *memory);
  filler.inputs["x"].owner = memory;
  ASSERT_EQ(stream_.CallAsync(Apply("relu", x_)).get().status(), absl::OkStatus());

  std::vector<std::future<absl::StatusOr<Response>>> patient(16);
  std::future<absl::StatusOr<Response>> hasty;
  {
    const Pause pause(server_);
    for (auto& future : patient) future = stream_.CallAsync(filler);  // More than sockets hold.
    Request request = Apply("abs", x_);
    request.timeout = absl::Milliseconds(20);
    hasty = stream_.CallAsync(request);
    // Its end waits for its turn, so another stream's tells when it has expired.
    EXPECT_THAT(
        client_.OpenStream().CallAsync({.model = "relu", .timeout = absl::Milliseconds(60)}).get(),
        Fails(StatusCode::kDeadlineExceeded, ""));
  }
  for (auto& future : patient) EXPECT_EQ(future.get().status(), absl::OkStatus());
  EXPECT_THAT(hasty.get(), Fails(StatusCode::kDeadlineExceeded, ""));
  ASSERT_EQ(stream_.CallAsync(Apply("abs", x_)).get().status(), absl::OkStatus());
  EXPECT_EQ(server_.Metric(R"(opserve_requests_total{code="OK",model="abs"})"), 1);
}

class StreamFaultTest : public ::testing::Test {
 protected:
  FakeServer server_;
  Endings endings_;
  std::optional<Client> client_ = Client::Create(server_.address()).value();
  const Stream stream_ = client_->OpenStream();
};

TEST_F(StreamFaultTest, ACallThatIsRetriedKeepsItsPlace) {
  server_.BeBusyFor(1);
  for (int i = 1; i <= 3; ++i) stream_.CallAsync({.model = "plain"}, endings_.Of(i));
  EXPECT_THAT(endings_.Await(3), ElementsAre("1 OK", "2 OK", "3 OK"));
  EXPECT_EQ(server_.calls().size(), 4);
}

TEST_F(StreamFaultTest, AStreamThatEndsLosesNoCallAndIsReplaced) {
  stream_.CallAsync({.model = "hang up"}, endings_.Of(1));
  stream_.CallAsync({.model = "plain"}, endings_.Of(2));
  EXPECT_THAT(endings_.Await(2), ElementsAre("1 OK", "2 OK"));
  EXPECT_EQ(stream_.CallAsync({.model = "plain"}).get().status(), absl::OkStatus());
  EXPECT_TRUE(server_.calls().back().streamed);
}

TEST_F(StreamFaultTest, AnErrorWithoutACodeIsUnknown) {
  EXPECT_EQ(stream_.CallAsync({.model = "no code"}).get().status(),
            absl::UnknownError("something: went wrong"));
}

TEST_F(StreamFaultTest, EachCallHasItsOwnDeadline) {
  // From a callback, so that none can expire before all three are on the same stream. The first
  // has time enough to be sent.
  stream_.CallAsync({.model = "plain"}, [this](const auto&) {
    stream_.CallAsync({.model = "stall", .timeout = absl::Milliseconds(300)}, endings_.Of(1));
    stream_.CallAsync({.model = "plain", .timeout = absl::Milliseconds(10)}, endings_.Of(2));
    stream_.CallAsync({.model = "plain", .timeout = absl::InfiniteDuration()}, endings_.Of(3));
  });
  EXPECT_THAT(endings_.Await(2), ElementsAre("1 DEADLINE_EXCEEDED", "2 DEADLINE_EXCEEDED"));
  client_.reset();
  EXPECT_EQ(endings_.Await(3).back(), "3 CANCELLED");
}

TEST_F(StreamFaultTest, ACallThatExpiresEndsItsStreamOnTheServer) {
  ASSERT_EQ(stream_.CallAsync({.model = "plain"}).get().status(), absl::OkStatus());
  EXPECT_THAT(stream_.CallAsync({.model = "stall", .timeout = absl::Milliseconds(30)}).get(),
              Fails(StatusCode::kDeadlineExceeded, ""));
  EXPECT_EQ(stream_.CallAsync({.model = "plain"}).get().status(), absl::OkStatus());
  EXPECT_TRUE(server_.calls().back().streamed);
}

TEST_F(StreamFaultTest, TellsTheServerOfTimeoutsThatAreCloseWithOneValue) {
  for (const absl::Duration timeout :
       {absl::Seconds(59.5), absl::Seconds(60), absl::ZeroDuration(), absl::InfiniteDuration()}) {
    EXPECT_EQ(stream_.CallAsync({.model = "plain", .timeout = timeout}).get().ok(),
              timeout > absl::ZeroDuration());
  }
  const std::vector<FakeServer::Call> calls = server_.calls();
  ASSERT_EQ(calls.size(), 3);
  EXPECT_EQ(calls[0].timeout, calls[1].timeout);
  EXPECT_GE(calls[1].timeout, 60'000'000);
  EXPECT_LE(calls[1].timeout, 63'750'000);
  EXPECT_EQ(calls[2].timeout, 0);
}

TEST_F(StreamFaultTest, RefusesCallsOnceTheClientIsGone) {
  client_.reset();
  EXPECT_THAT(stream_.CallAsync({.model = "plain"}).get(), Fails(StatusCode::kCancelled, "client"));
}

}  // namespace
}  // namespace opserve
