#pragma once

#include <grpcpp/server_context.h>
#include <grpcpp/support/async_stream.h>

#include <atomic>
#include <cstddef>
#include <list>
#include <mutex>
#include <optional>

#include "server/exchange.h"

namespace opserve {

class Reception;

absl::Status TooManyMessages();

// One gRPC call. A unary one is a stream that ends after one request, so that it too can be refused
// before its message is read.
//
// A stream reads ahead while earlier requests run, and writes their answers in order. It stops
// reading while it owes too much, so a caller who does not read holds up only its own stream. A
// call deletes itself once gRPC and every handler are done with it.
class Call {
 public:
  using Stream = grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

  static constexpr size_t kMostOwedAnswers = 1024;
  static constexpr size_t kMostOwedBytes = size_t{64} << 20;

  static void Await(Reception& reception, CallQueue& queue, int method_index);

  // Any thread may call these while the call is admitted.

  struct Waits {
    Clock::time_point to_read;   // Since when; the end of time if it does not wait.
    Clock::time_point to_write;  // Likewise, but later by what a slow caller needs for the answer.
    bool for_small_message;      // Going by the one before, on a stream.
  };
  Waits waits();
  const Method& method() const { return method_; }

  // Drops a message that is on its way, and ends with `status` once all earlier ones are answered.
  void StopReading(const absl::Status& status);
  void Cancel() { context_.TryCancel(); }

 private:
  using Lock = std::unique_lock<std::mutex>;

  // Calls a member function when its operation ends, and then starts what is due.
  template <void (Call::*kHandler)(bool, Lock&)>
  struct Step final : CallQueue::Operation {
    explicit Step(Call& of) : call(of) {}
    void Proceed(bool ok) override {
      Lock lock(call.mutex_);
      (call.*kHandler)(ok, lock);
      --call.pending_;
      call.Advance(std::move(lock));
    }
    Call& call;
  };

  struct Request final : Exchange {
    explicit Request(Call& of);

    grpc::ByteBuffer TakeMessage() override;
    Clock::time_point deadline() const override { return call.deadline_; }
    const std::atomic<bool>& cancelled() const override { return call.cancelled_; }
    Budget::Share& answer_share() override { return share; }
    std::string peer() const override { return call.context_.peer(); }
    void Expect(size_t response_bytes) override;
    void Resume(CallQueue::Operation& operation) override { call.queue_.Run(operation); }
    void Reply(absl::StatusOr<grpc::ByteBuffer> response) override;

    Call& call;
    grpc::ByteBuffer message;  // The request, and then the response.
    bool answered = false;
    size_t owed_bytes = 0;
    Budget::Share share;
  };

  Call(Reception& reception, CallQueue& queue, int method_index);

  void Arrived(bool ok, Lock& lock);
  void TurnCame(bool ok, Lock& lock);
  void Read(bool ok, Lock& lock);
  void Written(bool ok, Lock& lock);
  void Done(bool ok, Lock& lock);

  void CheckAgain();
  void Refuse(const absl::Status& status);
  absl::Status JoinTurnstile();
  void LeaveTurnstile(bool message_was_small);

  // Starts every operation that is due, or deletes the call.
  void Advance(Lock lock);
  void StartWrite();
  void StartRead();
  void DropFirstRequest();

  Reception& reception_;
  CallQueue& queue_;
  const int method_index_;
  const Method& method_;
  grpc::ServerContext context_;
  Stream stream_{&context_};
  Clock::time_point deadline_;
  std::atomic<bool> cancelled_ = false;
  Step<&Call::Arrived> arrived_{*this};
  Step<&Call::TurnCame> turn_came_{*this};
  Step<&Call::Read> read_{*this};
  Step<&Call::Written> written_{*this};
  Step<&Call::Done> done_{*this};

  std::mutex mutex_;  // Guards the rest.
  int pending_ = 1;   // Steps that have yet to end.
  bool started_ = false;
  bool admitted_ = false;
  bool has_turn_ = false;  // From the turnstile.
  bool handling_ = false;  // Nothing starts meanwhile, so that the next read goes before the write.
  bool finished_ = false;
  bool has_written_ = false;
  bool last_was_small_ = false;
  Clock::time_point checked_;            // When the door last let it in.
  std::optional<absl::Status> outcome_;  // Set once no more is to be read.
  std::optional<Clock::time_point> reading_since_;
  std::optional<Clock::time_point> writing_since_;
  grpc::ByteBuffer message_;
  std::list<Request> requests_;
  size_t owed_bytes_ = 0;
  size_t promised_bytes_ = 0;
};

}  // namespace opserve
