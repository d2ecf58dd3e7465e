// What a client library cannot easily show of shared memory: limits, other hosts, and a caller who
// changes or truncates a region while the server works in it.
#include "server/shared_memory.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <random>
#include <thread>

#include "tests/server/caller.h"
#include "tests/server/server_process.h"

namespace opserve {
namespace {

using enum absl::StatusCode;
using testing::AnyOf;

// A POSIX shared-memory object, mapped.
class Object {
 public:
  explicit Object(size_t size) : size_(size) {
    static int count = 0;
    key_ = fmt::format("/opserve-test-{}-{}", getpid(), ++count);
    file_ = shm_open(key_.c_str(), O_RDWR | O_CREAT | O_EXCL, 0600);
    Resize(size);
    data_ = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file_, 0);
  }
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;

  ~Object() {
    munmap(data_, size_);
    close(file_);
    shm_unlink(key_.c_str());
  }

  void Resize(size_t size) const { ASSERT_EQ(ftruncate(file_, static_cast<off_t>(size)), 0); }
  const std::string& key() const { return key_; }
  SharedRegion::Spec As(std::string name) const { return {std::move(name), key_, 0, size_}; }

  template <typename T>
  std::span<T> values() const {
    return {static_cast<T*>(data_), size_ / sizeof(T)};
  }

 private:
  size_t size_;
  std::string key_;
  int file_;
  void* data_;
};

TEST(SharedMemory, IsOnlyForThisHost) {
  const SharedMemory memory({.allowed = true});
  for (const char* peer : {"ipv4:127.0.0.1:9", "ipv6:%5B::1%5D:9", "unix:", "unix:/run/socket"}) {
    EXPECT_THAT(memory.CheckAccess(peer), Is(kOk)) << peer;
  }
  for (const char* peer :
       {"ipv4:192.0.2.127:9", "ipv6:%5B2001:db8::1%5D:9", "ipv6:%5B::12%5D:9", "unknown", ""}) {
    EXPECT_THAT(memory.CheckAccess(peer), Is(kPermissionDenied)) << peer;
  }
}

TEST(SharedMemory, AKeyNamesNothingButASharedMemoryObject) {
  SharedMemory memory({.allowed = true});
  const Object object(64);
  const std::string path = "/dev/shm" + object.key();
  ASSERT_EQ(symlink(path.c_str(), (path + "-link").c_str()), 0);
  ASSERT_EQ(mkfifo((path + "-fifo").c_str(), 0600), 0);
  for (const std::string& key :
       {object.key() + "-link", object.key() + "-fifo", path, "/../shm" + object.key(),
        object.key() + std::string(1, '\0'), std::string("/"), std::string("/sem.lock")}) {
    EXPECT_THAT(memory.Register({"a", key, 0, 1}), Is(kInvalidArgument)) << key;
  }
  unlink((path + "-link").c_str());
  unlink((path + "-fifo").c_str());
  EXPECT_THAT(memory.Register({"a", object.key(), UINT64_MAX, 2}),
              Is(kInvalidArgument, "do not fit"));
}

TEST(SharedMemory, AtALimitOnlyAnAbandonedRegionMakesRoom) {
  const Object object(100);
  for (const bool abandoned : {false, true}) {
    const Seconds after{abandoned ? 0 : 1000};
    for (const SharedMemory::Options& options :
         {SharedMemory::Options{.max_regions = 2, .abandoned_after = after},
          SharedMemory::Options{.max_bytes = 299, .abandoned_after = after}}) {
      SharedMemory memory(options);
      for (const char* name : {"a", "b"}) EXPECT_THAT(memory.Register(object.As(name)), Is(kOk));
      EXPECT_TRUE(memory.Find("a").ok());
      EXPECT_THAT(memory.Register(object.As("c")), Is(abandoned ? kOk : kResourceExhausted));
      EXPECT_TRUE(memory.Find("a").ok());
      EXPECT_EQ(memory.Find("b").ok(), !abandoned);
    }
  }
}

TEST(SharedMemory, ARegionOutlivesItsRegistrationAndItsFile) {
  SharedMemory memory({});
  const Object object(1 << 20);
  object.values<char>().back() = 7;
  ASSERT_THAT(memory.Register(object.As("a")), Is(kOk));
  const std::shared_ptr<SharedRegion> region = memory.Find("a").value();
  memory.Unregister("");
  const volatile std::byte& last = region->bytes().back();
  EXPECT_TRUE(last == std::byte{7});

  object.Resize(0);
  EXPECT_TRUE(last == std::byte{0});
  object.Resize(1 << 20);
  EXPECT_THAT(region->CheckIntact(), Is(kInvalidArgument, "truncated"));
}

class SharedCall : public testing::TestWithParam<std::string> {
 protected:
  static constexpr size_t kHalf = size_t{1} << 20;

  SharedCall() { EXPECT_THAT(Register(), Is(kOk)); }

  absl::Status Register() const {
    caller_.CallWithBytes(kInference + "SystemSharedMemoryUnregister", "").IgnoreError();
    const auto request = FromText<inference::SystemSharedMemoryRegisterRequest>(
        fmt::format("name: 'r' key: '{}' byte_size: {}", object_.key(), 2 * kHalf));
    return caller_
        .CallWithBytes(kInference + "SystemSharedMemoryRegister", request.SerializeAsString())
        .status();
  }

  static std::string Place(size_t offset, size_t size) {
    return fmt::format(
        "parameters {{ key: 'shared_memory_region' value {{ string_param: 'r' }} }}"
        "parameters {{ key: 'shared_memory_offset' value {{ int64_param: {} }} }}"
        "parameters {{ key: 'shared_memory_byte_size' value {{ int64_param: {} }} }}",
        offset, size);
  }

  // x is 1 MiB, from `x_offset`.
  absl::StatusOr<Response> Call(const std::string& model, const std::string& x,
                                const std::string& output, size_t output_offset = kHalf,
                                size_t x_offset = 0) const {
    return caller_.Infer(FromText(
        fmt::format("model_name: '{}' inputs {{ name: 'x' {} {} }} outputs {{ name: '{}' {} }}",
                    model, x, Place(x_offset, kHalf), output, Place(output_offset, kHalf))));
  }

  const std::string floats_ = "datatype: 'FP32' shape: [256, 1024]";
  Object object_{2 * kHalf};
  ServerProcess server_{{"--allow-shared-memory", "--backend", GetParam()}};
  Caller caller_{server_.address()};
};

TEST_P(SharedCall, MayBeMisalignedAndInPlace) {
  for (const size_t offset : {0, 3}) {
    const std::vector<float> x(kHalf / 4, -1.5);
    std::memcpy(&object_.values<char>()[offset], x.data(), kHalf);
    EXPECT_THAT(Call("abs | square", floats_, "y", offset, offset).status(), Is(kOk));
    std::vector<float> y(x.size());
    std::memcpy(y.data(), &object_.values<char>()[offset], kHalf);
    EXPECT_EQ(std::ranges::count(y, 2.25), std::ssize(y));
  }
}

TEST_P(SharedCall, WritesNothingPastTheRowsThatWereKept) {
  const std::span<float> x = object_.values<float>().first(kHalf / 4);
  const std::span<float> y = object_.values<float>().last(kHalf / 4);
  std::ranges::fill(x, 42);  // Another caller's, which the device's buffers may still hold.
  ASSERT_THAT(Call("identity", floats_, "y").status(), Is(kOk));
  std::ranges::fill(object_.values<float>(), 0);
  x[size_t{4} * 4096] = 0.75;

  const auto response = Call("detect(head=yolov8, score_threshold=0.5, iou_threshold=0.5)",
                             "datatype: 'FP32' shape: [1, 64, 4096]", "detections");
  EXPECT_THAT(response.value().outputs(0).shape(), testing::ElementsAre(1, 7));
  EXPECT_EQ(y[5], 0.75);
  EXPECT_EQ(std::ranges::count(y, 0), std::ssize(y) - 1);
}

TEST_P(SharedCall, SurvivesACallerWhoKeepsChangingItsTensors) {
  const std::jthread vandal([this](const std::stop_token& stop) {
    std::minstd_rand random;
    while (!stop.stop_requested()) {
      const auto bits = static_cast<uint32_t>(random() * 3);
      for (volatile uint32_t& word : object_.values<uint32_t>()) word = bits;
    }
  });
  for (int i = 0; i < 10; ++i) {
    for (const auto& [model, x, output] :
         {std::tuple<std::string, std::string, std::string>{"top_k(k=50)", floats_, "indices"},
          {"softmax", floats_, "y"},
          {"softmax(x_scale=0.1)", "datatype: 'UINT8' shape: [1024, 1024]", "y"}}) {
      ASSERT_THAT(Call(model, x, output).status(), Is(kOk)) << model;
    }
  }
}

TEST_P(SharedCall, SurvivesACallerWhoKeepsTruncatingItsFile) {
  {
    const std::jthread vandal([this](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        object_.Resize(0);
        object_.Resize(2 * kHalf);
        std::this_thread::sleep_for(std::chrono::microseconds(200));
      }
    });
    for (int i = 0; i < 100; ++i) {
      Register().IgnoreError();
      ASSERT_THAT(Call("exp", floats_, "y").status(), AnyOf(Is(kOk), Is(kInvalidArgument)));
    }
  }
  EXPECT_THAT(Register(), Is(kOk));
  EXPECT_THAT(Call("exp", floats_, "y").status(), Is(kOk));
  EXPECT_EQ(object_.values<float>().back(), 1);
  EXPECT_EQ(server_.Stop(), 0) << server_.Log();
}

INSTANTIATE_TEST_SUITE_P(Backends, SharedCall, testing::Values("cpu", "opencl", "gles"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace opserve
