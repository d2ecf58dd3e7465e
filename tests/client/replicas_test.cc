// Connection pools, round robin and retries.

#include <absl/time/clock.h>

#include <array>
#include <atomic>
#include <climits>
#include <filesystem>
#include <mutex>
#include <set>
#include <thread>

#include "client/address.h"
#include "client/standing.h"
#include "opserve/client.h"
#include "tests/client/fake_server.h"
#include "tests/client/pause.h"
#include "tests/client/testing.h"
#include "tests/server/eventually.h"
#include "tests/server/server_process.h"

namespace opserve {
namespace {

using absl::StatusCode;

const Request kPlain = {.model = "plain"};

// Calls until each of `servers` has had one more.
bool ReachesAll(const Client& client, const std::vector<const FakeServer*>& servers) {
  return std::ranges::all_of(servers, [&](const FakeServer* server) {
    const size_t before = server->calls().size();
    return Eventually([&] { return client.Call(kPlain).ok() && server->calls().size() > before; });
  });
}

TEST(PoolTest, EachConnectionHasItsOwnSocketAndThread) {
  const FakeServer server;
  const Client client = Client::Create(server.address(), {.connections = 3}).value();
  std::set<std::thread::id> threads;
  for (int i = 0; i < 6; ++i) {
    std::promise<std::thread::id> thread;
    client.CallAsync(kPlain, [&](const auto&) { thread.set_value(std::this_thread::get_id()); });
    threads.insert(thread.get_future().get());
  }
  std::set<std::string> peers;
  for (const FakeServer::Call& call : server.calls()) peers.insert(call.peer);
  EXPECT_EQ(threads.size(), 3);
  EXPECT_EQ(peers.size(), 3);
  EXPECT_THAT(Client::Create(server.address(), {.connections = 0}), IsInvalid("connections is 0"));
}

TEST(PoolTest, AClientThatEndsWhileConnectingLeavesNoSocketOpen) {
  const ServerProcess server;
  const auto open_files = [&] {
    return std::distance(
        std::filesystem::directory_iterator("/proc/" + std::to_string(server.pid()) + "/fd"), {});
  };
  const auto before = open_files();
  const std::vector<float> x = {1};
  const Client polling = Client::Create(server.address()).value();
  ASSERT_TRUE(polling.CallAsync(Apply("abs", x)).get().ok());
  for (int i = 0; i < 200; ++i) {
    const Client client = Client::Create(server.address()).value();
    client.CallAsync(Apply("abs", x), [](const auto&) {});
    std::this_thread::sleep_for(std::chrono::microseconds(i * 5));
  }
  // A machine that stalls can outlast the client's wait, now and then.
  EXPECT_TRUE(Eventually([&] { return open_files() <= before + 4; })) << open_files() - before;
}

TEST(RoundRobinTest, SharesCallsEvenlyAmongThoseThatAreUp) {
  const TempFolder folder;
  const FakeServer a, b;
  const Client client =
      Client::Create(a.address() + ", unix:" + folder.Path("down") + ',' + b.address(), kNoPatience)
          .value();
  ASSERT_TRUE(ReachesAll(client, {&a, &b}));
  const std::array before = {a.calls().size(), b.calls().size()};
  for (int i = 0; i < 30; ++i) ASSERT_EQ(client.Call(kPlain).status(), absl::OkStatus());
  EXPECT_EQ(a.calls().size() - before[0], 15);
  EXPECT_EQ(b.calls().size() - before[1], 15);
}

// The healthy replica is the fake.
class HungReplicaTest : public ::testing::Test {
 protected:
  Client Connect(absl::Duration shun_for) const {
    return Client::Create(hung_.address() + ',' + healthy_.address(), {.shun_for = shun_for})
        .value();
  }

  // The real server does not know the model.
  static bool ReachesTheRealOne(const Client& client) {
    return Eventually([&] { return absl::IsNotFound(client.Call(kPlain).status()); });
  }

  const ServerProcess hung_;
  const FakeServer healthy_;
  const Request hasty_ = {.model = "plain", .timeout = absl::Seconds(1)};  // Enough for the fake.
};

TEST_F(HungReplicaTest, IsPassedOverOnceADeadlineHasPassedOnIt) {
  for (const bool streamed : {false, true}) {
    const Client client = Connect(absl::InfiniteDuration());
    ASSERT_TRUE(ReachesTheRealOne(client));
    ASSERT_TRUE(ReachesAll(client, {&healthy_}));
    const Pause pause(hung_);
    ASSERT_TRUE(Eventually([&] {
      return !(streamed ? client.OpenStream().CallAsync(hasty_).get() : client.Call(hasty_)).ok();
    }));
    for (int i = 0; i < 4; ++i) {
      ASSERT_EQ(client.Call(kPlain).status(), absl::OkStatus());
      ASSERT_EQ(client.OpenStream().CallAsync(kPlain).get().status(), absl::OkStatus());
    }
  }
}

TEST_F(HungReplicaTest, GetsCallsAgainWhenItIsBack) {
  const Client client = Connect(absl::Milliseconds(20));
  ASSERT_TRUE(ReachesTheRealOne(client));
  {
    const Pause pause(hung_);
    ASSERT_TRUE(Eventually([&] { return !client.Call(hasty_).ok(); }));
  }
  EXPECT_TRUE(ReachesTheRealOne(client));
}

TEST_F(HungReplicaTest, ItsTrialTakesOneCallOfAStreamAndNotAll) {
  const Client client = Connect(absl::Milliseconds(1));
  ASSERT_TRUE(ReachesTheRealOne(client));
  ASSERT_TRUE(ReachesAll(client, {&healthy_}));
  const Pause pause(hung_);
  ASSERT_TRUE(Eventually([&] { return !client.Call(hasty_).ok(); }));
  absl::SleepFor(absl::Milliseconds(2));  // A trial is due.
  const size_t before = healthy_.calls().size();
  // Streams take turns, so one of the two starts with the hung replica.
  const std::array streams = {client.OpenStream(), client.OpenStream()};
  for (int round = 0; round < 10; ++round) {
    for (const Stream& stream : streams) stream.CallAsync(kPlain, [](const auto&) {});
  }
  EXPECT_TRUE(Eventually([&] { return healthy_.calls().size() > before + 10; }));
}

TEST_F(HungReplicaTest, DoesNotHoldUpANewClient) {
  const Pause pause(hung_);
  // Less than an attempt to connect may take. Each client starts with a replica at random.
  const Request request = {.model = "plain", .timeout = absl::Seconds(4.5)};
  for (int i = 0; i < 8; ++i) {
    ASSERT_EQ(Connect(absl::ZeroDuration()).Call(request).status(), absl::OkStatus());
    const Client client = Connect(absl::ZeroDuration());
    ASSERT_EQ(client.OpenStream().CallAsync(request).get().status(), absl::OkStatus());
  }
}

TEST(StandingTest, AnAnswerEndsTheShunning) {
  internal::Standing standing(absl::InfiniteDuration());
  EXPECT_TRUE(standing.Admit());
  standing.Shun();
  EXPECT_FALSE(standing.Admit());
  standing.Restore();
  EXPECT_TRUE(standing.Admit());
}

class NameTest : public ::testing::Test {
 protected:
  using Ips = std::vector<std::string>;

  Client Connect() {
    const auto resolve = [this](const std::string& host) {
      EXPECT_EQ(host, "replicas.test");
      const std::lock_guard lock(mutex_);
      ++lookups_;
      return ips_;
    };
    return Client::Create("replicas.test:" + a_.port(), {.retry_for = absl::ZeroDuration(),
                                                         .refresh_interval = absl::Milliseconds(2),
                                                         .resolve = resolve})
        .value();
  }

  void Publish(const absl::StatusOr<Ips>& ips) {
    const std::lock_guard lock(mutex_);
    ips_ = ips;
    lookups_ = 0;
  }

  // The second lookup shows that the first has taken effect.
  bool Noticed() const {
    return Eventually([&] { return lookups_ >= 2; });
  }

  const FakeServer a_{{.address = "127.0.0.2:0"}};
  const FakeServer b_{{.address = "127.0.0.3:" + a_.port()}};
  std::mutex mutex_;
  absl::StatusOr<Ips> ips_ = absl::NotFoundError("no such name");
  std::atomic<int> lookups_ = 0;
};

TEST_F(NameTest, FollowsTheAddressesOfAName) {
  const Client client = Connect();
  EXPECT_THAT(client.Call(kPlain),
              Fails(StatusCode::kUnavailable, "cannot look up replicas.test: no such name"));
  Publish(Ips{"127.0.0.2"});
  EXPECT_TRUE(ReachesAll(client, {&a_}));
  const Stream stream = client.OpenStream();
  EXPECT_EQ(stream.CallAsync(kPlain).get().status(), absl::OkStatus());
  Publish(Ips{"127.0.0.3", "127.0.0.2"});
  EXPECT_TRUE(ReachesAll(client, {&b_, &a_}));
  EXPECT_EQ(a_.calls().front().peer, a_.calls().back().peer);

  Publish(Ips{"127.0.0.3"});
  ASSERT_TRUE(Noticed());
  const size_t before = a_.calls().size();
  for (int i = 0; i < 4; ++i) EXPECT_EQ(client.Call(kPlain).status(), absl::OkStatus());
  EXPECT_EQ(stream.CallAsync(kPlain).get().status(), absl::OkStatus());
  EXPECT_EQ(a_.calls().size(), before);
}

TEST_F(NameTest, OutlastsANameServerThatIsDown) {
  Publish(Ips{"127.0.0.2"});
  const Client client = Connect();
  Publish(absl::UnavailableError("try again"));
  ASSERT_TRUE(Noticed());
  EXPECT_EQ(client.Call(kPlain).status(), absl::OkStatus());
}

TEST_F(NameTest, IsNotLookedUpOnceTheClientIsGone) {
  const Stream survivor = Connect().OpenStream();
  const int before = lookups_;
  absl::SleepFor(absl::Milliseconds(20));
  EXPECT_EQ(lookups_, before);
}

TEST(AddressTest, TheSystemsResolverGivesNumbers) {
  EXPECT_THAT(internal::LookUp("localhost").value(), ::testing::Contains("127.0.0.1"));
}

TEST(RetryTest, TriesAnotherReplicaFirst) {
  FakeServer busy;
  const FakeServer free;
  const Client client = Client::Create(busy.address() + ',' + free.address(), kNoPatience).value();
  ASSERT_TRUE(ReachesAll(client, {&busy, &free}));
  busy.BeBusyFor(INT_MAX);
  std::vector<std::future<absl::StatusOr<Response>>> futures(50);
  for (auto& future : futures) future = client.CallAsync(kPlain);
  for (auto& future : futures) EXPECT_EQ(future.get().status(), absl::OkStatus());
}

TEST(RetryTest, AStreamLeavesAReplicaThatRefusesItsCalls) {
  FakeServer a, b;
  const Client client = Client::Create(a.address() + ',' + b.address(), kNoPatience).value();
  ASSERT_TRUE(ReachesAll(client, {&a, &b}));
  const Stream stream = client.OpenStream();
  ASSERT_EQ(stream.CallAsync(kPlain).get().status(), absl::OkStatus());
  FakeServer& chosen = a.calls().back().streamed ? a : b;
  chosen.BeBusyFor(INT_MAX);
  const size_t before = chosen.calls().size();
  for (int i = 0; i < 5; ++i) EXPECT_EQ(stream.CallAsync(kPlain).get().status(), absl::OkStatus());
  EXPECT_EQ(chosen.calls().size(), before + 1);
}

TEST(RetryTest, RetriesOnlyUnavailable) {
  FakeServer server;
  const Client client = Client::Create(server.address()).value();
  server.BeBusyFor(3);
  EXPECT_EQ(client.Call(kPlain).status(), absl::OkStatus());
  EXPECT_EQ(server.calls().size(), 4);
  EXPECT_THAT(client.Call({.model = "fail"}), Fails(StatusCode::kAborted, ""));
  EXPECT_EQ(server.calls().size(), 5);
}

TEST(RetryTest, BacksOffUntilTheDeadlineOrItsOwnLimit) {
  constexpr absl::Duration kBrief = absl::Milliseconds(100);
  for (const ClientOptions& options :
       {ClientOptions{.timeout = kBrief, .retry_for = absl::InfiniteDuration()},
        ClientOptions{.timeout = absl::InfiniteDuration(), .retry_for = kBrief}}) {
    FakeServer server;
    server.BeBusyFor(INT_MAX);
    const absl::Status status = Client::Create(server.address(), options)->Call(kPlain).status();
    EXPECT_TRUE(absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status)) << status;
    EXPECT_LE(server.calls().size(), 5);  // The pauses are at least 5, 10, 20, 40 and 80 ms.
  }
}

TEST(RetryTest, DestructionEndsACallThatIsBackingOff) {
  FakeServer server;
  server.BeBusyFor(INT_MAX);
  std::optional<Client> client = Client::Create(server.address()).value();
  auto future = client->CallAsync(kPlain);
  ASSERT_TRUE(Eventually([&] { return server.calls().size() >= 3; }));
  client.reset();
  EXPECT_THAT(future.get(), Fails(StatusCode::kCancelled, "client"));
}

// Three real servers, under calls of every kind whose answers are checked.
class RestartTest : public ::testing::Test {
 protected:
  RestartTest() {
    for (size_t i = 0; i < servers_.size(); ++i) {
      // Not 127.0.0.1, where a connection could take the port while its server is down.
      Start(i, "127.0.1." + std::to_string(i + 1) + ":0");
    }
    client_.emplace(Client::Create(servers_[0]->address() + ',' + servers_[1]->address() + ',' +
                                       servers_[2]->address(),
                                   {.retry_for = absl::InfiniteDuration(), .connections = 2})
                        .value());
  }

  void Start(size_t i, const std::string& address) {
    servers_[i].emplace(
        std::vector<std::string>{"--backend=cpu", "--allow-shared-memory", "--listen=" + address});
  }

  bool Serves(size_t i) const {
    return Eventually([&] {
      return servers_[i]->Metric(R"(opserve_requests_total{code="OK",model="abs"})") > 30;
    });
  }

  // Runs `round` with ever new numbers, until the test ends.
  void Repeat(std::function<void(float)> round) {
    callers_.emplace_back([round = std::move(round)](const std::stop_token& stop) {
      for (float n = 1; !stop.stop_requested() && !HasFailure(); ++n) round(n);
    });
  }

  static void Check(const absl::StatusOr<Response>& response, float n) {
    ASSERT_EQ(response.status(), absl::OkStatus());
    EXPECT_EQ(Y<float>(response), std::vector<float>(kLength, n));
  }

  template <typename Caller>
  static void CallMany(const Caller& caller, float n) {
    std::vector<std::future<absl::StatusOr<Response>>> futures;
    for (float i = 0; i < 16; ++i) {
      futures.push_back(caller.CallAsync(Apply("abs", std::vector<float>(kLength, -n - i))));
    }
    for (auto& future : futures) Check(future.get(), n++);
  }

  static constexpr int kLength = 500;
  std::array<std::optional<ServerProcess>, 3> servers_;
  std::optional<Client> client_;
  std::vector<std::jthread> callers_;
};

TEST_F(RestartTest, RestartingEachInTurnAndKillingOneLosesNoCall) {
  Repeat([&](float n) { Check(client_->Call(Apply("abs", std::vector<float>(kLength, -n))), n); });
  Repeat([&](float n) { CallMany(*client_, n); });
  for (int i = 0; i < 3; ++i) {
    Repeat([stream = client_->OpenStream()](float n) { CallMany(stream, n); });
  }
  Repeat([&, memory = client_->CreateSharedMemory(2 * kLength * sizeof(float)).value()](float n) {
    const std::span<float> x = memory.As<float>().first(kLength);
    std::ranges::fill(x, -n);
    Check(client_->Call({.model = "abs",
                         .inputs = {{"x", TensorView::Of(x, {kLength})}},
                         .outputs = {{"y", memory.bytes().subspan(x.size_bytes())}}}),
          n);
  });

  for (const auto& [i, signal] :
       {std::pair(0, SIGTERM), {1, SIGTERM}, {2, SIGTERM}, {1, SIGKILL}}) {
    ASSERT_TRUE(Serves(i));
    const std::string address = servers_[i]->address();
    servers_[i]->Stop(signal);
    Start(i, address);
    ASSERT_TRUE(Serves(i));
  }
}

}  // namespace
}  // namespace opserve
