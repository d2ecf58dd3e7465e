#include "server/reception.h"

#include <grpcpp/impl/rpc_service_method.h>

#include <algorithm>
#include <string_view>
#include <thread>
#include <utility>

#include "engine/status.h"

namespace opserve {
namespace {

using namespace std::chrono_literals;

// Calls of each method that a queue can be handed while its threads are busy. Once they are taken,
// gRPC offers new calls to the other queues.
constexpr int kAwaitedCalls = 8;

constexpr auto kStallTime = 5s;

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

Reception::Reception(std::vector<Method> methods, Budget& budget, Authenticate authenticate)
    : methods_(std::move(methods)),
      budget_(budget),
      authenticate_(std::move(authenticate)),
      most_calls_(MostCalls(budget)) {
  std::string_view service;
  for (const Method& method : methods_) {
    if (std::exchange(service, ServiceOf(method)) != ServiceOf(method)) services_.emplace_back();
    places_.push_back({&services_.back(), services_.back().size});
    services_.back().Add(method);
  }
}

void Reception::RegisterWith(grpc::ServerBuilder& builder) {
  for (RawService& service : services_) builder.RegisterService(&service);
}

void Reception::Listen(CallQueue& queue) {
  for (int index = 0; index < std::ssize(methods_); ++index) {
    for (int i = 0; i < kAwaitedCalls; ++i) Call::Await(*this, queue, index);
  }
}

void Reception::Await(int method_index, grpc::ServerContext& context, Call::Stream& stream,
                      CallQueue& queue, void* tag) {
  ++calls_;
  const auto [service, index] = places_[method_index];
  service->RequestAsyncBidiStreaming(index, &context, &stream, queue.get(), queue.get(), tag);
}

absl::Status Reception::Admit(Call& call, const Method& method,
                              const grpc::ServerContext& context) {
  if (!method.open) RETURN_IF_ERROR(authenticate_(context));
  const absl::MutexLock lock(&mutex_);
  if (admitted_.size() >= most_calls_) {
    return Error(absl::StatusCode::kUnavailable, "overloaded: {} calls are open; retry later",
                 most_calls_);
  }
  admitted_.insert(&call);
  return absl::OkStatus();
}

void Reception::Dismiss(Call& call) {
  const absl::MutexLock lock(&mutex_);
  admitted_.erase(&call);
}

void Reception::EvictStalled() {
  const absl::MutexLock lock(&mutex_);
  const bool few_calls_left = admitted_.size() > most_calls_ / 8 * 7;
  if (!few_calls_left && budget_.held() < budget_.limit() / 2) return;
  const Clock::time_point time = Clock::now() - kStallTime;
  for (Call* call : admitted_) call->CancelIfStalled(time, few_calls_left);
}

void Reception::AwaitLastCall() const {
  while (calls_ > 0) std::this_thread::sleep_for(1ms);
}

}  // namespace opserve
