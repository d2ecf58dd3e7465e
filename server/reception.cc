#include "server/reception.h"

#include <grpcpp/impl/rpc_service_method.h>

#include <algorithm>
#include <string_view>
#include <thread>
#include <utility>

#include "engine/resources.h"
#include "engine/status.h"

namespace opserve {
namespace {

using namespace std::chrono_literals;

// Calls of a method that a queue can be handed while its thread is busy. Once they are taken, gRPC
// offers new calls to the other queues.
constexpr int kAwaitedCalls = 2;
constexpr int kAwaitedFrequentCalls = 64;

constexpr size_t kMostAnonymousCalls = 256;

// A call holds about 16 KiB of gRPC's, so calls add at most a quarter to the budget.
size_t MostCalls(const Budget& budget) {
  return std::clamp<size_t>(budget.limit() >> 16, 1024, 65536);
}

std::string_view ServiceOf(const Method& method) {
  return std::string_view(method.path).substr(0, method.path.rfind('/'));
}

}  // namespace

// As the code that protoc generates does it.
void Reception::RawService::Add(const Method& method) {
  AddMethod(new grpc::internal::RpcServiceMethod(
      method.path.c_str(), grpc::internal::RpcMethod::BIDI_STREAMING, nullptr));
  MarkMethodRaw(size++);
}

Reception::Reception(std::vector<Method> methods, Budget& budget, Door door)
    : methods_(std::move(methods)),
      budget_(budget),
      door_(std::move(door)),
      most_calls_(MostCalls(budget)),
      turnstile_(std::max<size_t>(budget.limit() / 4 / window_bytes(), 64)),
      porters_((UsableCores() + 1) / 2) {
  std::string_view service;
  for (const Method& method : methods_) {
    if (std::exchange(service, ServiceOf(method)) != ServiceOf(method)) services_.emplace_back();
    places_.push_back({&services_.back(), services_.back().size});
    services_.back().Add(method);
  }
}

size_t Reception::window_bytes() const {
  return std::clamp<size_t>(budget_.limit() / 2048, 64 << 10, 4 << 20);
}

void Reception::RegisterWith(grpc::ServerBuilder& builder) {
  for (RawService& service : services_) builder.RegisterService(&service);
}

void Reception::Listen(CallQueue& queue) {
  for (int index = 0; index < std::ssize(methods_); ++index) {
    const int count = methods_[index].frequent ? kAwaitedFrequentCalls : kAwaitedCalls;
    for (int i = 0; i < count; ++i) Call::Await(*this, queue, index);
  }
}

void Reception::Await(int method_index, grpc::ServerContext& context, Call::Stream& stream,
                      CallQueue& queue, void* tag) {
  ++calls_;
  const auto [service, index] = places_[method_index];
  service->RequestAsyncBidiStreaming(index, &context, &stream, queue.get(), queue.get(), tag);
}

absl::StatusOr<size_t> Reception::Admit(Call& call, const Method& method,
                                        const grpc::ServerContext& context) {
  ASSIGN_OR_RETURN(const size_t need, door_.check(method, context));
  const std::lock_guard lock(mutex_);
  if (method.open ? anonymous_ >= kMostAnonymousCalls
                  : admitted_.size() - anonymous_ >= most_calls_) {
    return Error(absl::StatusCode::kUnavailable, "overloaded: {} calls are open; retry later",
                 admitted_.size());
  }
  if (need > 0) {
    RETURN_IF_ERROR(budget_.CheckRoom(need + promised_bytes_));
    promised_bytes_ += need;
  }
  admitted_.insert(&call);
  if (method.open) ++anonymous_;
  if (!std::exchange(any_came_, true)) woken_.notify_one();
  return need;
}

void Reception::Dismiss(Call& call) {
  const std::lock_guard lock(mutex_);
  admitted_.erase(&call);
  if (call.method().open) --anonymous_;
}

void Reception::WithCalls(absl::FunctionRef<void(const Calls&)> visit) {
  const std::lock_guard lock(mutex_);
  visit(admitted_);
}

bool Reception::FewCallsLeft() {
  const std::lock_guard lock(mutex_);
  return admitted_.size() - anonymous_ > most_calls_ / 8 * 7;
}

bool Reception::ManyAnonymousCalls() {
  const std::lock_guard lock(mutex_);
  return anonymous_ > kMostAnonymousCalls / 8;
}

bool Reception::AwaitAnyCall(Seconds time) {
  const auto busy = [this] { return any_came_ || !admitted_.empty() || stopping_; };
  std::unique_lock lock(mutex_);
  const bool any = woken_.wait_for(lock, time, busy);
  any_came_ = false;
  return any;
}

void Reception::RequestBegan(size_t bytes) {
  Traffic& traffic = traffic_.mine();
  ++traffic.requests;
  traffic.bytes_received += bytes;
}

size_t Reception::TakeBytesReceived() {
  size_t bytes = 0;
  traffic_.ForEach([&](Traffic& traffic) { bytes += traffic.bytes_received.exchange(0); });
  return bytes;
}

void Reception::BeginToStop() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  woken_.notify_one();
}

bool Reception::idle() const {
  int requests = 0;
  traffic_.ForEach([&](const Traffic& traffic) { requests += traffic.requests; });
  return requests == 0;
}

void Reception::AwaitLastCall() const {
  while (calls_ > 0) std::this_thread::sleep_for(1ms);
}

}  // namespace opserve
