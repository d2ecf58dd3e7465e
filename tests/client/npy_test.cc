#include "client/cli/npy.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <thread>

#include "tests/client/testing.h"

namespace opserve::cli {
namespace {

using namespace std::string_literals;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
namespace fs = std::filesystem;

template <typename T>
std::string Bytes(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

std::string Header(const std::string& descr, const std::string& shape, bool fortran = false) {
  return fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': {}, }}\n", descr,
                     fortran ? "True" : "False", shape);
}

std::string Npy(const std::string& header, const std::string& data = "", char version = 1) {
  const std::string length = Bytes<uint32_t>({static_cast<uint32_t>(header.size())});
  return "\x93NUMPY"s + version + '\0' + length.substr(0, version == 1 ? 2 : 4) + header + data;
}

class NpyTest : public ::testing::Test {
 protected:
  absl::StatusOr<TensorView> Read(const std::string& contents) {
    return ReadNpy(folder_.Write("an array.npy", contents));
  }

  TempFolder folder_;
  const std::vector<float> values_ = {1.5, -2};
  const TensorView tensor_ = TensorView::Of(values_, {2});
};

TEST_F(NpyTest, ReadsEachVersion) {
  for (const char version : {'\1', '\2', '\3'}) {
    const auto tensor = Read(Npy(Header("<f4", "(1, 2)"), Bytes(values_), version));
    EXPECT_EQ(Elements<float>(tensor), values_);
    EXPECT_THAT(tensor->shape, ElementsAre(1, 2));
  }
}

TEST_F(NpyTest, ReadsEachType) {
  const std::vector<std::pair<std::string, std::string>> types = {
      {"|b1", "BOOL"},   {"|u1", "UINT8"}, {"<u2", "UINT16"}, {"<u4", "UINT32"},
      {"<u8", "UINT64"}, {"|i1", "INT8"},  {"<i2", "INT16"},  {"<i4", "INT32"},
      {"<i8", "INT64"},  {"<f2", "FP16"},  {"<f4", "FP32"},   {"<f8", "FP64"}};
  for (const auto& [descr, name] : types) {
    EXPECT_EQ(NameOf(Read(Npy(Header(descr, "(1,)"), std::string(8, '\0'))).value().type), name);
  }
}

TEST_F(NpyTest, ReadsOtherWritersHeaders) {
  const auto tensor =
      Read(Npy(R"({ "shape":(2L,1L), "fortran_order":False,"descr":"=f4"})", Bytes(values_)));
  EXPECT_EQ(Elements<float>(tensor), values_);
  EXPECT_THAT(tensor->shape, ElementsAre(2, 1));
}

TEST_F(NpyTest, ReadsScalarsAndEmptyArrays) {
  const auto scalar = Read(Npy(Header("<i4", "()", true), Bytes<int32_t>({7})));
  EXPECT_THAT(Elements<int32_t>(scalar), ElementsAre(7));
  EXPECT_THAT(scalar->shape, IsEmpty());
  const auto empty = Read(Npy(Header(">f4", "(0, 5)", true)));
  EXPECT_THAT(Elements<float>(empty), IsEmpty());
  EXPECT_THAT(empty->shape, ElementsAre(0, 5));
}

TEST_F(NpyTest, ReadsBigEndian) {
  EXPECT_THAT(Elements<int16_t>(Read(Npy(Header(">i2", "(2,)"), "\x01\x02\xff\xfe"))),
              ElementsAre(258, -2));
  EXPECT_THAT(Elements<float>(Read(Npy(Header(">f4", "(1,)"), "\x3f\xc0\0\0"s))), ElementsAre(1.5));
  EXPECT_THAT(Elements<double>(Read(Npy(Header(">f8", "(1,)"), "\xc0\x04\0\0\0\0\0\0"s))),
              ElementsAre(-2.5));
}

TEST_F(NpyTest, ReadsFortranOrder) {
  for (const auto& [a, b, c] : {std::array{2, 3, 4}, {37, 5, 61}, {1, 3001, 2}}) {
    std::vector<int32_t> stored;  // Each element holds its row-major position.
    for (int k = 0; k < c; ++k) {
      for (int j = 0; j < b; ++j) {
        for (int i = 0; i < a; ++i) stored.push_back((i * b + j) * c + k);
      }
    }
    const std::string shape = fmt::format("({}, {}, {})", a, b, c);
    const auto tensor = Read(Npy(Header("<i4", shape, true), Bytes(stored)));
    std::ranges::sort(stored);
    EXPECT_EQ(Elements<int32_t>(tensor), stored);
    EXPECT_THAT(tensor->shape, ElementsAre(a, b, c));
  }
}

TEST_F(NpyTest, NamesTheCauseOfARefusal) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"1.0, 2.0, 3.0\n", "an array.npy: it is not a .npy file"},
      {"[1,2]", "it is not a .npy file"},
      {Npy(Header("<f4", "()"), "", 4), "version is 4"},
      {Npy(Header("|O", "(2,)")), "object array"},
      {Npy(Header("<c8", "(2,)")), "dtype is <c8"},
      {Npy(Header("", "(2,)")), "dtype is ;"},
      {Npy(Header("\x1b[2J\n", "(2,)")), R"(dtype is \x1b[2J\n;)"},
      {Npy("{'descr': [('a', '<f4')], 'fortran_order': False, 'shape': (1,)}"), "structured"},
      {Npy("{'descr': '<f4', 'shape': (1,)}"), "damaged"},
      {Npy("{'descr': '<f4"), "damaged"},
      {Npy(Header("<f4", "(1 2)")), "damaged"},
      {Npy(Header("<f4", "(99999999999999999999,)")), "damaged"},
      {Npy(Header("<f4", "(-1,)")), "shape [-1]"},
      {Npy(Header("<f4", "(4294967296, 4294967296)")), "no tensor can have"},
      {Npy(Header("<f4", "(1, 1, 1, 1, 1, 1, 1, 1, 1)")), "rank is 9"},
      {Npy(Header("<f4", "(1000000000000,)"), "1234"), "4 of the 4000000000000 bytes"},
      {"\x93NUMPY\2\0\xff\xff\xff\xff"s, "header claims"},
  };
  for (const auto& [contents, cause] : cases) EXPECT_THAT(Read(contents), IsInvalid(cause));
  EXPECT_THAT(Read("PK\3\4 and so on"), IsInvalid(".npz"));
  EXPECT_THAT(ReadNpy(folder_.Path("none.npy")), Fails(absl::StatusCode::kNotFound, "none.npy"));
  EXPECT_THAT(ReadNpy(folder_.Path()), Fails(absl::StatusCode::kFailedPrecondition, "directory"));
}

TEST_F(NpyTest, RefusesEveryTruncation) {
  const std::string whole = Npy(Header("<f4", "(2,)"), Bytes(values_));
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_THAT(Read(whole.substr(0, size)), IsInvalid("truncated")) << size;
  }
}

TEST_F(NpyTest, WritesTheBytesThatNumPyWrote) {
  for (const char* name : {"map.npy", "logits_uint8.npy", "logits_scale.npy"}) {
    fs::copy(fs::path(OPSERVE_SOURCE_DIR) / "client/examples/resnet" / name, folder_.Path());
    const absl::StatusOr<TensorView> tensor = ReadNpy(folder_.Path(name));
    ASSERT_EQ(WriteNpy(folder_.Path("copy.npy"), tensor.value()), absl::OkStatus());
    EXPECT_TRUE(folder_.Read("copy.npy") == folder_.Read(name)) << name;
  }
}

TEST_F(NpyTest, WritesBf16AsFp32) {
  const std::vector<BFloat16> halves = {{0x3fc0}, {0xc000}};
  ASSERT_EQ(WriteNpy(folder_.Path("y"), TensorView::Of(halves, {2})), absl::OkStatus());
  EXPECT_THAT(folder_.Read("y"), ::testing::HasSubstr("'shape': (2,)"));
  EXPECT_EQ(Elements<float>(ReadNpy(folder_.Path("y"))), values_);
}

TEST_F(NpyTest, ReplacesAFileThroughALinkAndKeepsItPrivate) {
  const std::string target = folder_.Write("target", "old");
  fs::permissions(target, fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("target", folder_.Path("link"));
  ASSERT_EQ(WriteNpy(folder_.Path("link"), tensor_), absl::OkStatus());
  EXPECT_EQ(Elements<float>(ReadNpy(target)), values_);
  EXPECT_EQ(fs::status(target).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_THAT(folder_.List(), ::testing::UnorderedElementsAre("link", "target"));
}

TEST_F(NpyTest, LeavesAReadOnlyFileAlone) {
  const std::string target = folder_.Write("target", "old");
  fs::permissions(folder_.Path(), fs::perms::all);
  fs::permissions(target, fs::perms::owner_read);
  EXPECT_EXIT(
      {
        if (getuid() == 0) std::ignore = setuid(65534);  // Root may write anything.
        std::_Exit(absl::IsPermissionDenied(WriteNpy(target, tensor_)) ? 0 : 1);
      },
      ::testing::ExitedWithCode(0), "");
  EXPECT_EQ(folder_.Read("target"), "old");
}

TEST_F(NpyTest, FollowsLinksThatDangleButNotInCircles) {
  fs::create_symlink("target", folder_.Path("middle"));
  fs::create_symlink(folder_.Path("middle"), folder_.Path("link"));
  ASSERT_EQ(WriteNpy(folder_.Path("link"), tensor_), absl::OkStatus());
  EXPECT_EQ(Elements<float>(ReadNpy(folder_.Path("target"))), values_);
  EXPECT_TRUE(fs::is_symlink(folder_.Path("link")));
  fs::create_symlink("circle", folder_.Path("circle"));
  EXPECT_THAT(WriteNpy(folder_.Path("circle"), tensor_).ToString(),
              ::testing::HasSubstr("symbolic links"));
}

TEST_F(NpyTest, GoesThroughAPipe) {
  const std::string pipe = folder_.Path("pipe");
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  const std::jthread writer([&] { EXPECT_EQ(WriteNpy(pipe, tensor_), absl::OkStatus()); });
  EXPECT_EQ(Elements<float>(ReadNpy(pipe)), values_);
  EXPECT_TRUE(fs::is_fifo(pipe));
}

TEST_F(NpyTest, SaysWhyItCannotWrite) {
  EXPECT_THAT(WriteNpy(folder_.Path("none/y.npy"), tensor_),
              Fails(absl::StatusCode::kNotFound, "none/y.npy: No such file"));
  EXPECT_THAT(folder_.List(), IsEmpty());
}

}  // namespace
}  // namespace opserve::cli
