// The limit that gRPC sets on the service: a server that answers ModelInfer and ModelStreamInfer
// with the request's first tensor as the output `y`, without reading or copying its bytes.
// It listens on a free port of loopback, logs as opserved does, and runs until it is killed.
#include <absl/container/flat_hash_set.h>
#include <absl/synchronization/mutex.h>
#include <fmt/core.h>
#include <grpcpp/grpcpp.h>
#include <malloc.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <memory>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "engine/resources.h"
#include "proto/inference.grpc.pb.h"
#include "tests/bench/echo.h"

namespace opserve {
namespace {

using Inference = inference::GRPCInferenceService;
using Service = Inference::WithRawMethod_ModelInfer<
    Inference::WithRawMethod_ModelStreamInfer<Inference::Service>>;

// Calls of each method that a queue can be handed while its thread is busy.
constexpr int kAwaitedCalls = 64;
// What a stream may owe before it stops reading, and what it may hold back to send together.
constexpr size_t kMostOwedAnswers = 1024;
constexpr size_t kMostHeldBytes = 256 << 10;
// Holding an answer back slows a caller who waits for it. So a stream tries it once in an interval,
// and keeps it up until it has been in vain several times in a row.
constexpr size_t kProbeInterval = 256;
constexpr int kPatience = 8;

grpc::Status NoTensor() {
  return {grpc::StatusCode::INVALID_ARGUMENT, "expected a request with raw contents"};
}

// The tag of an operation on a queue. One thread serves each queue, so no call needs a lock.
struct Event {
  virtual ~Event() = default;
  virtual void Happen(bool ok) = 0;
  void* tag() { return this; }
};

class UnaryCall final : Event {
 public:
  static void Await(Service& service, grpc::ServerCompletionQueue& queue) {
    auto* call = new UnaryCall(service, queue);
    service.RequestModelInfer(&call->context_, &call->request_, &call->writer_, &queue, &queue,
                              call->tag());
  }

 private:
  UnaryCall(Service& service, grpc::ServerCompletionQueue& queue)
      : service_(service), queue_(queue) {}

  void Happen(bool ok) override {
    if (std::exchange(answered_, true) || !ok) {
      delete this;
      return;
    }
    if (const std::optional<grpc::ByteBuffer> response = Echo(request_, /*streamed=*/false)) {
      writer_.Finish(*response, grpc::Status::OK, tag());
    } else {
      writer_.FinishWithError(NoTensor(), tag());
    }
    Await(service_, queue_);
  }

  Service& service_;
  grpc::ServerCompletionQueue& queue_;
  bool answered_ = false;
  grpc::ServerContext context_;
  grpc::ByteBuffer request_;
  grpc::ServerAsyncResponseWriter<grpc::ByteBuffer> writer_{&context_};
};

// Reads ahead while it writes. If its caller sends without waiting, it holds the last answer back
// until its thread has nothing else to do, so that many answers go out in one system call.
class StreamCall final {
 public:
  static void Await(Service& service, grpc::ServerCompletionQueue& queue) {
    auto* call = new StreamCall(service, queue);
    service.RequestModelStreamInfer(&call->context_, &call->stream_, &queue, &queue,
                                    call->arrived_.tag());
  }

  static bool AnyIsHolding() { return !holding_.empty(); }

  static void ReleaseHeldAnswers() {
    for (StreamCall* call : holding_) {
      if (call->writing_ || call->answers_.empty()) continue;
      --call->patience_;
      call->Write();
    }
    holding_.clear();
  }

 private:
  struct Step final : Event {
    Step(StreamCall* owner, void (StreamCall::*method)(bool)) : call(owner), then(method) {}
    void Happen(bool ok) override { (call->*then)(ok); }

    StreamCall* call;
    void (StreamCall::*then)(bool);
  };

  StreamCall(Service& service, grpc::ServerCompletionQueue& queue)
      : service_(service), queue_(queue) {}

  void Arrived(bool ok) {
    if (!ok) return Finished(false);
    Await(service_, queue_);
    Advance();
  }

  void Read(bool ok) {
    reading_ = false;
    if (!ok) {
      ending_ = grpc::Status::OK;
    } else if (std::optional<grpc::ByteBuffer> response = Echo(request_, /*streamed=*/true)) {
      if (++requests_ % kProbeInterval == 0) patience_ = std::max(patience_, 1);
      if (!answers_.empty()) patience_ = kPatience;
      answers_.emplace_back().Swap(&*response);
    } else {
      ending_ = NoTensor();
    }
    Advance();
  }

  // Once the caller has gone, each write fails at once, and so does the read.
  void Written(bool /*ok*/) {
    writing_ = false;
    headers_sent_ = true;
    answers_.pop_front();
    Advance();
  }

  void Finished(bool /*ok*/) {
    holding_.erase(this);
    delete this;
  }

  void Advance() {
    if (!writing_ && !answers_.empty()) {
      if (patience_ > 0 && answers_.size() == 1) {
        holding_.insert(this);
      } else {
        Write();
      }
    }
    if (reading_) return;
    if (ending_) {
      if (answers_.empty()) stream_.Finish(*ending_, finished_.tag());
    } else if (answers_.size() < kMostOwedAnswers) {
      reading_ = true;
      stream_.Read(&request_, read_.tag());
    }
  }

  // gRPC never ends a hinted write that also carries the call's headers.
  void Write() {
    writing_ = true;
    held_bytes_ += answers_.front().Length();
    grpc::WriteOptions options;
    if (headers_sent_ && answers_.size() > 1 && held_bytes_ < kMostHeldBytes) {
      options.set_buffer_hint();
    } else {
      held_bytes_ = 0;
    }
    stream_.Write(answers_.front(), options, written_.tag());
  }

  static inline thread_local absl::flat_hash_set<StreamCall*> holding_;

  Service& service_;
  grpc::ServerCompletionQueue& queue_;
  grpc::ServerContext context_;
  grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer> stream_{&context_};
  grpc::ByteBuffer request_;
  std::deque<grpc::ByteBuffer> answers_;
  std::optional<grpc::Status> ending_;
  size_t held_bytes_ = 0;
  size_t requests_ = 0;
  int patience_ = 0;
  bool reading_ = false;
  bool writing_ = false;
  bool headers_sent_ = false;
  Step arrived_{this, &StreamCall::Arrived};
  Step read_{this, &StreamCall::Read};
  Step written_{this, &StreamCall::Written};
  Step finished_{this, &StreamCall::Finished};
};

void Serve(Service& service, grpc::ServerCompletionQueue& queue) {
  for (int i = 0; i < kAwaitedCalls; ++i) {
    UnaryCall::Await(service, queue);
    StreamCall::Await(service, queue);
  }
  void* tag = nullptr;
  bool ok = false;
  const gpr_timespec at_once = gpr_inf_past(GPR_CLOCK_MONOTONIC);
  while (true) {
    if (!StreamCall::AnyIsHolding() ||
        queue.AsyncNext(&tag, &ok, at_once) != grpc::CompletionQueue::GOT_EVENT) {
      StreamCall::ReleaseHeldAnswers();
      if (!queue.Next(&tag, &ok)) return;
    }
    static_cast<Event*>(tag)->Happen(ok);
  }
}

}  // namespace
}  // namespace opserve

int main() {
  // Freed memory is kept, so that no request pays for page faults.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
  mallopt(M_TOP_PAD, 64 << 20);
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);

  opserve::Service service;
  grpc::ServerBuilder builder;
  int port = 0;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port)
      .RegisterService(&service)
      .SetMaxReceiveMessageSize(-1)
      .AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 16 << 20)
      .AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 4 << 20)
      .AddChannelArgument(GRPC_ARG_HTTP2_WRITE_BUFFER_SIZE, 1 << 20)
      .AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0)
      .AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0)
      .AddChannelArgument(GRPC_ARG_MINIMAL_STACK, 1);
  std::vector<std::unique_ptr<grpc::ServerCompletionQueue>> queues(opserve::UsableCores());
  for (auto& queue : queues) queue = builder.AddCompletionQueue();
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (!server) return EXIT_FAILURE;

  std::vector<std::jthread> threads;
  threads.reserve(queues.size());
  for (auto& queue : queues) {
    threads.emplace_back(opserve::Serve, std::ref(service), std::ref(*queue));
  }
  fmt::print(stderr, "gRPC {}\nServing gRPC on 127.0.0.1:{}\nReady\n", grpc::Version(), port);
}
