#include <absl/time/clock.h>
#include <grpcpp/create_channel.h>
#include <unistd.h>

#include <climits>

#include "opserve/client.h"
#include "proto/inference.grpc.pb.h"
#include "tests/client/fake_server.h"
#include "tests/client/pause.h"
#include "tests/client/testing.h"
#include "tests/server/eventually.h"
#include "tests/server/server_process.h"

namespace opserve {
namespace {

using absl::StatusCode;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;

// Those that this process has made.
std::vector<std::filesystem::path> Objects() {
  std::vector<std::filesystem::path> paths;
  for (const auto& entry : std::filesystem::directory_iterator("/dev/shm")) {
    if (entry.path().filename().string().starts_with("opserve-" + std::to_string(getpid()) + '-')) {
      paths.push_back(entry.path());
    }
  }
  return paths;
}

size_t RegionsOf(const ServerProcess& server) {
  const auto stub = inference::GRPCInferenceService::NewStub(
      grpc::CreateChannel(server.address(), grpc::InsecureChannelCredentials()));
  grpc::ClientContext context;
  inference::SystemSharedMemoryStatusResponse response;
  EXPECT_TRUE(stub->SystemSharedMemoryStatus(&context, {}, &response).ok());
  return response.regions().size();
}

// From the three floats at `from`, to those at `to`.
Request Double(const SharedMemory& memory, size_t from, size_t to) {
  return {.model = "linear(alpha=2)",
          .inputs = {{"x", TensorView::Of(memory.As<float>().subspan(from, 3), {3})}},
          .outputs = {{"y", std::as_writable_bytes(memory.As<float>().subspan(to, 3))}}};
}

SharedMemory OneTwoThree(const Client& client) {
  SharedMemory memory = client.CreateSharedMemory(6 * sizeof(float)).value();
  std::ranges::copy(std::array{1.0F, 2.0F, 3.0F}, memory.As<float>().begin());
  return memory;
}

std::vector<float> Contents(const SharedMemory& memory) {
  return {memory.As<float>().begin(), memory.As<float>().end()};
}

class SharedMemoryTest : public ::testing::Test {
 protected:
  std::vector<std::string> Flags(const std::string& socket) const {
    return {"--backend=cpu", "--allow-shared-memory", "--listen=unix:" + folder_.Path(socket)};
  }

  const TempFolder folder_;
  std::optional<ServerProcess> server_{Flags("first")};
  std::optional<Client> client_ = Client::Create(server_->address()).value();
};

TEST_F(SharedMemoryTest, HoldsInputsAndOutputs) {
  const SharedMemory memory = OneTwoThree(*client_);
  const absl::StatusOr<Response> response = client_->Call(Double(memory, 0, 3));
  EXPECT_THAT(Y<float>(response), ElementsAre(2, 4, 6));
  EXPECT_EQ(client_->OpenStream().CallAsync(Double(memory, 3, 3)).get().status(), absl::OkStatus());
  EXPECT_THAT(Contents(memory), ElementsAre(1, 2, 3, 4, 8, 12));
}

TEST_F(SharedMemoryTest, MixesWithTensorsThatTravel) {
  const SharedMemory memory = OneTwoThree(*client_);
  const SharedMemory indices = client_->CreateSharedMemory(2 * sizeof(int64_t)).value();
  const Response best = client_
                            ->Call({.model = "top_k(k=2)",
                                    .inputs = Double(memory, 0, 3).inputs,
                                    .outputs = {{"indices", indices.bytes()}, {"values", {}}}})
                            .value();
  EXPECT_THAT(Elements<float>(best.Find("values")), ElementsAre(3, 2));
  EXPECT_EQ(indices.As<int64_t>()[0], 2);

  const std::vector<float> boxes = {0, 0, 9, 9, 0, 0, 9, 8};
  const auto kept =
      client_->Call({.model = "nms(iou_threshold=0.5)",
                     .inputs = {{"boxes", TensorView::Of(boxes, {2, 4})},
                                {"scores", TensorView::Of(memory.As<float>().first(2), {2})}}});
  EXPECT_THAT(Elements<int64_t>(kept.value().Find("indices")), ElementsAre(1));
}

TEST_F(SharedMemoryTest, IsPrivateAndGoesWithItsLastUser) {
  std::optional<Response> response = client_->Call(Double(OneTwoThree(*client_), 0, 3)).value();
  client_.reset();
  ASSERT_THAT(Objects(), SizeIs(1));
  const std::string object = Objects()[0];
  EXPECT_EQ(std::filesystem::status(object).permissions(),
            std::filesystem::perms::owner_read | std::filesystem::perms::owner_write);
  EXPECT_THAT(Y<float>(*response), ElementsAre(2, 4, 6));

  EXPECT_EQ(RegionsOf(*server_), 1);
  response.reset();
  EXPECT_THAT(Objects(), IsEmpty());
  EXPECT_EQ(RegionsOf(*server_), 0);
}

TEST_F(SharedMemoryTest, GoesOnAConnectionsThreadWithoutWaitingForTheServer) {
  std::optional<SharedMemory> memory = OneTwoThree(*client_);
  std::promise<absl::Duration> wait;
  client_->CallAsync({.model = "none"}, [&](const auto&) {
    const Pause pause(*server_);
    const absl::Time start = absl::Now();
    memory.reset();
    wait.set_value(absl::Now() - start);
  });
  EXPECT_LT(wait.get_future().get(), absl::Seconds(2));  // Then it would have given up.
  EXPECT_THAT(Objects(), IsEmpty());
  EXPECT_TRUE(Eventually([&] { return RegionsOf(*server_) == 0; }));
}

TEST_F(SharedMemoryTest, IsRegisteredAgainWithAServerThatRestarted) {
  const SharedMemory memory = OneTwoThree(*client_);
  const Stream stream = client_->OpenStream();
  for (const bool streamed : {false, true}) {
    server_.emplace(Flags("first"));
    ASSERT_EQ(client_->GetStatus().status(), absl::OkStatus());
    const Request in_place = Double(memory, 0, 0);
    EXPECT_EQ((streamed ? stream.CallAsync(in_place).get() : client_->Call(in_place)).status(),
              absl::OkStatus());
  }
  EXPECT_THAT(Contents(memory), ElementsAre(4, 8, 12, 0, 0, 0));
}

TEST_F(SharedMemoryTest, ServesEachReplicaAndPassesOverOneThatIsDown) {
  const ServerProcess second(Flags("second"));
  const Client client =
      Client::Create(server_->address() + ",unix:" + folder_.Path("down") + ',' + second.address())
          .value();
  const SharedMemory memory = OneTwoThree(client);
  Request negate = Double(memory, 0, 0);
  negate.model = "linear(alpha=-1)";
  EXPECT_TRUE(Eventually([&] {
    const float before = memory.As<float>()[0];
    EXPECT_THAT(Y<float>(client.Call(negate)), ElementsAre(-before, -2 * before, -3 * before));
    return RegionsOf(*server_) + RegionsOf(second) == 2;
  }));
}

TEST_F(SharedMemoryTest, SaysWhyItCannotBeMade) {
  EXPECT_THAT(client_->CreateSharedMemory(0), IsInvalid("empty"));
  EXPECT_THAT(client_->CreateSharedMemory(SIZE_MAX), IsInvalid("bytes of shared memory"));
  const ServerProcess unwilling;
  EXPECT_THAT(Client::Create(unwilling.address())->CreateSharedMemory(8).status().ToString(),
              ::testing::HasSubstr("--allow-shared-memory"));
  // It leads to the fake, but is not a loopback address.
  const FakeServer fake;
  EXPECT_THAT(Client::Create("0.0.0.0:" + fake.port())->CreateSharedMemory(8),
              Fails(StatusCode::kFailedPrecondition, "loopback"));
  EXPECT_THAT(Objects(), IsEmpty());
}

TEST(InPlaceTest, IsNeverSentTwice) {
  FakeServer a, b;
  a.BeBusyFor(INT_MAX);
  b.BeBusyFor(INT_MAX);
  const Client client = Client::Create(a.address() + ',' + b.address(), kNoPatience).value();
  const SharedMemory memory = OneTwoThree(client);
  const auto sent = [&] { return a.calls().size() + b.calls().size(); };
  const auto not_retried = Fails(StatusCode::kUnavailable, "may have been overwritten");

  EXPECT_THAT(client.Call(Double(memory, 0, 0)), not_retried);
  EXPECT_THAT(client.Call(Double(memory, 0, 2)), not_retried);
  Request streamed = Double(memory, 0, 0);
  EXPECT_THAT(client.OpenStream().CallAsync(streamed).get(), not_retried);
  streamed.model = "hang up";
  EXPECT_THAT(client.OpenStream().CallAsync(streamed).get(), not_retried);
  EXPECT_EQ(sent(), 4);

  EXPECT_THAT(client.Call(Double(memory, 0, 3)), Fails(StatusCode::kUnavailable, "busy"));
  EXPECT_EQ(sent(), 6);
}

TEST(SharedOutputTest, IsNotRetriedWhileALiveServerMayWriteIt) {
  const FakeServer server;
  const Client client = Client::Create(server.address()).value();
  const SharedMemory memory = OneTwoThree(client);
  const auto streamed = [&](const std::string& fault, size_t to) {
    Request request = Double(memory, 0, to);
    request.model = fault;
    return client.OpenStream().CallAsync(request).get();
  };
  const std::string warning = "may yet be written";

  Request request = Double(memory, 0, 3);
  request.model = "device hangs";
  EXPECT_THAT(client.Call(request), Fails(StatusCode::kUnavailable, warning));
  EXPECT_THAT(streamed("device hangs", 3), Fails(StatusCode::kUnavailable, warning));
  EXPECT_THAT(streamed("hang up", 3), Fails(StatusCode::kUnavailable, warning));
  EXPECT_THAT(streamed("too large", 3), Fails(StatusCode::kResourceExhausted, warning));
  EXPECT_THAT(streamed("too large", 0),
              Fails(StatusCode::kResourceExhausted, "may have been overwritten"));
  EXPECT_THAT(server.calls(), SizeIs(5));
}

TEST_F(SharedMemoryTest, ACallOutlivesTheReplicaThatHadIt) {
  const ServerProcess second(Flags("second"));
  const Client client = Client::Create(server_->address() + ',' + second.address()).value();
  const SharedMemory memory = OneTwoThree(client);
  const Request request = Double(memory, 0, 3);
  ASSERT_TRUE(Eventually(
      [&] { return client.Call(request).ok() && RegionsOf(*server_) + RegionsOf(second) == 2; }));

  const Pause pause(*server_);
  std::vector<std::future<absl::StatusOr<Response>>> futures;
  for (int i = 0; i < 2; ++i) {
    futures.push_back(client.CallAsync(request));
    futures.push_back(client.OpenStream().CallAsync(request));
  }
  kill(server_->pid(), SIGKILL);
  for (auto& future : futures) EXPECT_EQ(future.get().status(), absl::OkStatus());
}

}  // namespace
}  // namespace opserve
