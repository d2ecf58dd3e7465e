#pragma once

#include <grpcpp/support/async_stream.h>

#include <cstddef>
#include <deque>
#include <mutex>
#include <optional>

#include "server/call_queue.h"

namespace opserve {

// One stream. It reads ahead while earlier requests run, and writes their answers in order.
//
// It stops reading while it owes too many answers, or too large ones, so a caller who does not read
// holds up only its own stream. It deletes itself once every handler has replied and the call has
// ended.
class StreamCall {
 public:
  static constexpr size_t kMostOwedAnswers = 1024;
  static constexpr size_t kMostOwedBytes = size_t{64} << 20;

  static void Await(CallQueue& owner, const StreamMethod& method);

 private:
  // Calls a member function when its operation ends.
  template <void (StreamCall::*kHandler)(bool)>
  struct Step final : CallQueue::Operation {
    explicit Step(StreamCall& of) : call(of) {}
    void Proceed(bool ok) override { (call.*kHandler)(ok); }
    StreamCall& call;
  };

  struct Answer {
    std::optional<grpc::ByteBuffer> response;  // Empty until its handler replies.
    size_t bytes = 0;                          // Its part of `owed_bytes_`.
  };

  StreamCall(CallQueue& owner, const StreamMethod& method) : owner_(owner), method_(method) {}

  void Arrived(bool ok);
  void Read(bool ok);
  void Replied(Answer& answer, const grpc::ByteBuffer& response);
  void Written(bool ok);
  void Finished(bool ok);

  // These two need the lock.
  void Advance();  // Starts every operation that is due.
  void DropFirstAnswer();

  CallQueue& owner_;
  const StreamMethod& method_;
  grpc::ServerContext context_;
  grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer> stream_{&context_};
  std::chrono::steady_clock::time_point deadline_;
  grpc::ByteBuffer message_;
  Step<&StreamCall::Arrived> arrived_{*this};
  Step<&StreamCall::Read> read_{*this};
  Step<&StreamCall::Written> written_{*this};
  Step<&StreamCall::Finished> finished_{*this};

  std::mutex mutex_;
  std::deque<Answer> answers_;
  size_t owed_bytes_ = 0;
  bool reading_ = false;
  bool writing_ = false;
  bool requests_ended_ = false;
  bool caller_gone_ = false;
};

}  // namespace opserve
