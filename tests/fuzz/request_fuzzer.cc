// A request from its bytes to its response's, on the CPU. An input is what MakeRequest takes.
#include <fcntl.h>
#include <sanitizer/allocator_interface.h>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <future>
#include <optional>
#include <string>
#include <vector>

#include "engine/backends/cpu_backend.h"
#include "engine/block_pool.h"
#include "proto/wire_codec.h"
#include "server/infer.h"
#include "tests/fuzz/request_maker.h"
#include "tests/fuzz/require.h"

namespace opserve::fuzz {
namespace {

using Request = inference::ModelInferRequest;
using Response = inference::ModelInferResponse;

// What each new allocation holds. An answer that depends on it shows memory that nobody wrote.
std::atomic<char> litter = 0;

void Litter(const volatile void* block, size_t size) {
  if (litter != 0) std::memset(const_cast<void*>(block), litter, size);
}

class OneExchange final : public Exchange {
 public:
  OneExchange(const std::string& message, Budget& budget) : message_(message), share_(budget) {}

  absl::StatusOr<grpc::ByteBuffer> Wait() {
    if (const auto operation = resumed_.get_future().get()) operation->Proceed(true);
    return response_.value();
  }

  grpc::ByteBuffer TakeMessage() override { return {&message_, 1}; }
  Clock::time_point deadline() const override { return Clock::time_point::max(); }
  const std::atomic<bool>& cancelled() const override { return cancelled_; }
  Budget::Share& answer_share() override { return share_; }
  std::string peer() const override { return "unix:fuzzer"; }
  void Expect(size_t /*response_bytes*/) override {}

  void Resume(CallQueue::Operation& operation) override {
    submitted_ = true;
    resumed_.set_value(&operation);
  }

  void Reply(absl::StatusOr<grpc::ByteBuffer> response) override {
    Require(!response_, "a request gets one answer");
    response_ = std::move(response);
    share_.Resize(0);
    if (!submitted_) resumed_.set_value(nullptr);
  }

 private:
  grpc::Slice message_;
  Budget::Share share_;
  std::atomic<bool> cancelled_ = false;
  bool submitted_ = false;
  std::promise<CallQueue::Operation*> resumed_;
  std::optional<absl::StatusOr<grpc::ByteBuffer>> response_;
};

// The caller's side of the shared memory.
std::span<char> ShareObject(SharedMemory& memory) {
  const std::string key = fmt::format("/opserve-fuzz-{}", getpid());
  const int file = shm_open(key.c_str(), O_RDWR | O_CREAT | O_EXCL, 0600);
  Require(file >= 0 && ftruncate(file, kObjectBytes) == 0, "shared memory can be made");
  void* data = mmap(nullptr, kObjectBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  const bool registered =
      memory.Register({kWholeRegion, key, 0, kObjectBytes}).ok() &&
      memory.Register({kLaterRegion, key, kLaterOffset, kObjectBytes - kLaterOffset}).ok();
  shm_unlink(key.c_str());
  Require(data != MAP_FAILED && registered, "shared memory can be registered");
  return {static_cast<char*>(data), kObjectBytes};
}

// A whole-number parameter, or 0.
uint64_t Count(const auto& tensor, const char* name) {
  const auto found = tensor.parameters().find(name);
  if (found == tensor.parameters().end()) return 0;
  return found->second.uint64_param() + found->second.int64_param();
}

// The part of the object that a tensor's parameters name, as an offset and a size.
std::pair<size_t, size_t> RangeOf(const auto& tensor) {
  const auto region = tensor.parameters().find("shared_memory_region");
  if (region == tensor.parameters().end()) return {};
  const size_t base = region->second.string_param() == kLaterRegion ? kLaterOffset : 0;
  const size_t start = base + std::min(Count(tensor, "shared_memory_offset"), kObjectBytes - base);
  return {start, std::min(Count(tensor, "shared_memory_byte_size"), kObjectBytes - start)};
}

void CheckResponse(const Request& request, const Response& response) {
  Require(response.model_name() == request.model_name() && response.id() == request.id(),
          "a response echoes the name and the id");
  Require(
      response.outputs_size() > 0 && response.outputs_size() == response.raw_output_contents_size(),
      "each output has a raw entry");
  for (int i = 0; i < response.outputs_size(); ++i) {
    const auto& output = response.outputs(i);
    size_t bytes = SizeOf(ParseDataType(output.datatype()).value());
    for (const int64_t length : output.shape()) bytes *= length;
    Require(bytes == response.raw_output_contents(i).size() + RangeOf(output).second,
            "an output's bytes fit its shape");
  }
}

class Server {
 public:
  Server() {
    service_.serving = true;
    __sanitizer_install_malloc_and_free_hooks(Litter, [](const volatile void*) {});
  }

  void Check(std::span<const uint8_t> choices) {
    std::memset(object_.data(), 0x3c, object_.size());
    const std::string message = MakeRequest(choices, object_);
    const std::string before(object_.data(), object_.size());
    Request request;
    const bool parses = request.ParseFromString(message);
    if (std::getenv("OPSERVE_FUZZ_SHOW") != nullptr)
      fmt::print(stderr, "{}", request.DebugString());
    ExposeOnlyTensorsOf(request);

    PlanCache plans(service_);
    const absl::StatusOr<Response> first = Call(message, plans, /*on_stream=*/false);
    std::string after(object_.data(), object_.size());
    before.copy(object_.data(), object_.size());
    const absl::StatusOr<Response> second = Call(message, plans, /*on_stream=*/true);

    if (first.ok()) {
      Require(parses, "what protobuf refuses is refused");
      CheckResponse(request, *first);
    }
    if (request.parameters().contains("timeout")) return;
    Require(first.ok() || absl::IsInvalidArgument(first.status()) ||
                absl::IsNotFound(first.status()) || absl::IsResourceExhausted(first.status()),
            "an idle server's refusal blames the request", first.status().ToString());
    Require(first.ok() == second.ok() &&
                after == std::string_view(object_.data(), object_.size()) &&
                (!first.ok() ||
                 std::ranges::equal(first->raw_output_contents(), second->raw_output_contents())),
            "an answer depends on the request alone");
    for (const auto& output : request.outputs()) {
      const auto [start, size] = RangeOf(output);
      after.replace(start, size, before, start, size);
    }
    Require(after == before, "only outputs are written");
  }

 private:
  // So that a kernel that strays from its tensor is caught at the first byte.
  void ExposeOnlyTensorsOf(const Request& request) {
    for (const auto& [name, base] :
         {std::pair(kWholeRegion, size_t{0}), {kLaterRegion, kLaterOffset}}) {
      const std::span<std::byte> region = memory_.Find(name).value()->bytes();
      __asan_poison_memory_region(region.data(), region.size());
      const auto expose = [&, offset = base](const auto& tensor) {
        const auto [start, size] = RangeOf(tensor);
        if (start >= offset) __asan_unpoison_memory_region(region.data() + (start - offset), size);
      };
      std::ranges::for_each(request.inputs(), expose);
      std::ranges::for_each(request.outputs(), expose);
    }
  }

  absl::StatusOr<Response> Call(const std::string& message, PlanCache& plans, bool on_stream) {
    OneExchange exchange(message, engine_->budget());
    litter = on_stream ? 0x7f : 0x01;
    Infer(service_, plans, on_stream, exchange);
    absl::StatusOr<grpc::ByteBuffer> bytes = exchange.Wait();
    litter = 0;
    Require(engine_->inflight_bytes() == 0, "an answered request holds no bytes");
    Require(bytes.ok() || !on_stream, "an error does not end a stream");
    if (!bytes.ok()) return bytes.status();

    inference::ModelStreamInferResponse whole;
    Require(on_stream ? wire::Decode(*bytes, whole)
                      : wire::Decode(*bytes, *whole.mutable_infer_response()),
            "a response parses");
    if (!whole.error_message().empty()) return absl::UnknownError(whole.error_message());
    return std::move(*whole.mutable_infer_response());
  }

  // Pooled blocks are larger, and AddressSanitizer does not watch them.
  const std::unique_ptr<Engine> engine_ =
      Engine::Start({FindCpu()}, {.max_request_bytes = BlockPool::kSmallestBlock - 1,
                                  .max_inflight_bytes = 4 * BlockPool::kSmallestBlock,
                                  .max_work = 1 << 25})
          .value();
  Metrics metrics_;
  SharedMemory memory_{{.allowed = true}};
  Service service_{*engine_, metrics_, memory_};
  const std::span<char> object_ = ShareObject(memory_);
};

}  // namespace
}  // namespace opserve::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static auto& server = *new opserve::fuzz::Server;
  server.Check({data, size});
  return 0;
}
