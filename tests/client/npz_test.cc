#include "client/cli/npz.h"

#include <numeric>

#include "tests/client/testing.h"

namespace opserve::cli {
namespace {

using absl::StatusCode;
using ::testing::ElementsAre;

// data/make_archives.py says what they hold.
std::string Archive(const std::string& name) {
  return OPSERVE_SOURCE_DIR "/tests/client/data/" + name + ".npz";
}

class NpzTest : public ::testing::TestWithParam<std::string> {
 protected:
  NpzTest() { std::filesystem::copy(Archive(GetParam()), path_); }

  const TempFolder folder_;
  const std::string path_ = folder_.Path("my arrays.npz");
};

INSTANTIATE_TEST_SUITE_P(, NpzTest, ::testing::Values("stored", "compressed"));

TEST_P(NpzTest, ReadsTheMemberThatIsNamedOrElseTheUsualOne) {
  std::vector<int16_t> ramp(500);
  std::iota(ramp.begin(), ramp.end(), 0);
  EXPECT_EQ(Elements<int16_t>(ReadArrayFile(path_ + ":a ramp", "x")), ramp);
  EXPECT_THAT(Elements<double>(ReadArrayFile(path_, "x")), ElementsAre(-1, 2, -3, 4, -5, 6));
}

TEST_P(NpzTest, NamesTheCauseOfARefusal) {
  EXPECT_THAT(ReadArrayFile(path_, "rois"),
              Fails(StatusCode::kNotFound, "no member rois; name one of [x, boxes, scores,"));
  EXPECT_THAT(ReadArrayFile(path_ + ":objects", "x"), IsInvalid("objects: it is an object array"));
  EXPECT_THAT(ReadArrayFile(folder_.Path("none.npz:x"), "x"),
              Fails(StatusCode::kNotFound, "No such file"));
}

TEST_P(NpzTest, RefusesATruncatedArchive) {
  const std::string whole = folder_.Read("my arrays.npz");
  for (const size_t size : {size_t{0}, size_t{3}, whole.size() / 2, whole.size() - 1}) {
    EXPECT_THAT(ReadArrayFile(folder_.Write("cut.npz", whole.substr(0, size)), "x"),
                IsInvalid("truncated"));
  }
}

TEST_P(NpzTest, NoticesAChangedByte) {
  std::string contents = folder_.Read("my arrays.npz");
  contents[contents.find("PK\1\2") - 100] ^= 1;  // In the last member; the directory follows it.
  EXPECT_THAT(ReadArrayFile(folder_.Write("changed.npz", contents), "a ramp"),
              IsInvalid("cannot be unpacked"));
}

TEST(LoneMemberTest, NeedsNoName) {
  EXPECT_THAT(Elements<float>(ReadArrayFile(Archive("unnamed"), "x")), ElementsAre(1.5, -2));
  EXPECT_THAT(ReadArrayFile(Archive("unnamed") + ":x", "x"), Fails(StatusCode::kNotFound, "arr_0"));
}

}  // namespace
}  // namespace opserve::cli
