// Who is read, who waits and who is refused while memory is short.
#include <gmock/gmock.h>
#include <grpcpp/server_builder.h>

#include "server/forecast.h"
#include "server/turnstile.h"
#include "tests/server/eventually.h"

namespace opserve {
namespace {

TEST(Forecast, KnowsOnlyConnectionsWhoseRequestsAreAllLarge) {
  Forecast forecast;
  EXPECT_FALSE(forecast.overloaded());
  for (size_t i = 0; i < 20; ++i) {
    forecast.NoteNeed("large", 1000 + i % 2);
    forecast.NoteNeed("mixed", i % 5 == 0 ? 1 : 1000);
  }
  forecast.NoteNeed("new", 1000);
  EXPECT_EQ(forecast.LeastNeed("large"), 1000);
  EXPECT_EQ(forecast.LeastNeed("mixed"), 1);
  EXPECT_EQ(forecast.LeastNeed("new"), 0);
  EXPECT_EQ(forecast.LeastNeed("stranger"), 0);
}

TEST(Forecast, NoticesThatAConnectionHasChanged) {
  Forecast forecast;
  for (int i = 0; i < 20; ++i) forecast.NoteNeed("peer", 1000);
  int refused = 0;
  while (forecast.LeastNeed("peer") > 0) ASSERT_LT(++refused, 100);
  forecast.NoteNeed("peer", 1);
  EXPECT_EQ(forecast.LeastNeed("peer"), 1);
}

struct Turn final : CallQueue::Operation {
  void Proceed(bool /*ok*/) override { came = true; }
  std::atomic<bool> came = false;
};

TEST(Turnstile, LetsLargeSendersInOneAfterAnotherAndSmallOnesAtOnce) {
  using enum Turnstile::Entry;
  CallQueue queue(grpc::ServerBuilder().AddCompletionQueue());
  queue.Start();
  Turnstile turnstile(2);
  Turn first;
  Turn second;
  Turn unused;
  EXPECT_EQ(turnstile.Enter("large", queue, unused), kFree);

  turnstile.Narrow(1);
  EXPECT_EQ(turnstile.Enter("small", queue, unused), kNow);
  turnstile.Leave("small", true);
  EXPECT_EQ(turnstile.Enter("large", queue, unused), kNow);
  EXPECT_EQ(turnstile.Enter("large", queue, first), kLater);
  EXPECT_EQ(turnstile.Enter("other", queue, second), kLater);
  EXPECT_EQ(turnstile.Enter("other", queue, unused), kRefused);
  EXPECT_EQ(turnstile.Enter("small", queue, unused), kNow);
  turnstile.Leave("small", true);

  turnstile.Leave("large", false);
  EXPECT_TRUE(Eventually([&] { return first.came.load(); }));
  EXPECT_TRUE(turnstile.HasWaiting());
  turnstile.Widen();
  EXPECT_TRUE(Eventually([&] { return second.came.load(); }));
  turnstile.Widen();
  EXPECT_FALSE(turnstile.engaged());
  EXPECT_FALSE(unused.came);
  queue.Stop();
}

}  // namespace
}  // namespace opserve
