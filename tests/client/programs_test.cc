// The command and the examples, run from a shell as a user would run them.

#include "client/cli/npy.h"
#include "tests/client/fake_server.h"
#include "tests/client/shell_test.h"
#include "tests/client/testing.h"
#include "tests/server/server_process.h"

namespace opserve {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

using ProgramsTest = ShellTest;

TEST_F(ProgramsTest, CallPrintsATable) {
  EXPECT_EQ(Output("opserve call relu 'x=[[-1, 0.5], [2, 3]]'"),
            "y: FP32 [2, 2]\n"
            "       [0]  [1]\n"
            "  [0]    0  0.5\n"
            "  [1]    2    3\n"
            "ran on cpu, in a batch of 1\n");
}

TEST_F(ProgramsTest, CallKeepsStandardOutputForJson) {
  const Outcome outcome = Run(R"(opserve call abs 'x=[-1, "-Infinity", "NaN"]' --json)");
  EXPECT_EQ(outcome.out, "{\"y\": [1, \"Infinity\", \"NaN\"]}\n");
  EXPECT_EQ(outcome.err, "y: FP32 [3]\nran on cpu, in a batch of 1\n");
  EXPECT_EQ(Output(R"(opserve call abs 'x="-Infinity"' --json)"), "{\"y\": \"Infinity\"}\n");
}

TEST_F(ProgramsTest, CallTakesTypesParametersAndABackEnd) {
  EXPECT_EQ(Output("opserve call -p alpha=2 linear -p beta=1 x=-3 --backend cpu --json"),
            "{\"y\": -5}\n");
  EXPECT_THAT(Output("opserve call softmax 'x:uint8=[7, 7]' -p x_scale=0.1 --timeout inf"),
              HasSubstr("y: UINT8 [2], scale 0.00390625, zero point 0\n  [0]  128\n"));
  EXPECT_THAT(Error("opserve call relu x=1 --backend opencl"), HasSubstr("opencl"));
}

TEST_F(ProgramsTest, CallReadsAndSavesFiles) {
  const std::vector<double> map = {0, 1, 2, 3, 4};
  const std::vector<int64_t> boxes = {0, 1, 0, 3, 0};
  ASSERT_TRUE(cli::WriteNpy(folder_.Path("a=b c.npy"), TensorView::Of(map, {1, 1, 1, 5})).ok());
  ASSERT_TRUE(cli::WriteNpy(folder_.Path("[1].npy"), TensorView::Of(boxes, {1, 5})).ok());
  EXPECT_EQ(Output("opserve call 'roi_pool(pooled_h=1, pooled_w=2)' x='a=b c.npy' rois='[1].npy' "
                   "-o y='the y.npy'"),
            "y: FP32 [1, 1, 1, 2], saved to the y.npy\nran on cpu, in a batch of 1\n");
  EXPECT_THAT(Elements<float>(cli::ReadNpy(folder_.Path("the y.npy"))), ElementsAre(2, 3));
}

TEST_F(ProgramsTest, CallPrintsAndSavesSeveralOutputs) {
  const std::string call = "opserve call 'relu | top_k(k=2)' 'x=[5, -1, 7]' ";
  EXPECT_EQ(Output(call + "--json"), "{\"values\": [7, 5], \"indices\": [2, 0]}\n");
  EXPECT_EQ(Output(call + "-p largest=false -o indices=i.npy"),
            "values: FP32 [2]\n  [0]  0\n  [1]  5\n"
            "indices: INT64 [2], saved to i.npy\n"
            "ran on cpu, in a batch of 1\n");
  EXPECT_THAT(Elements<int64_t>(cli::ReadNpy(folder_.Path("i.npy"))), ElementsAre(1, 0));
}

TEST_F(ProgramsTest, CallWritesToOpenDescriptorsAndKeepsNotesOffThem) {
  const std::string call = "opserve call 'top_k(k=1)' 'x=[1, 2]' ";
  Output(call + "-o values=v.npy");
  const std::string array = folder_.Read("v.npy");
  for (const std::string redirection : {"- >>log", "/dev/stdout >>log", "/dev/stdout | cat >>log",
                                        "log >>log", "/dev/fd/3 3>>log"}) {
    folder_.Write("log", "old");
    const Outcome outcome = Run(call + "-o values=" + redirection);
    EXPECT_EQ(folder_.Read("log"), "old" + array) << redirection;
    EXPECT_THAT(outcome.out + outcome.err, HasSubstr("indices: INT64 [1]\n  [0]  1\n"));
  }
  Output(call + "-o values=/dev/null -o indices=/dev/null --json >/dev/null");
}

TEST_F(ProgramsTest, CallSendsClassesAsIntegers) {
  const std::string nms =
      "opserve call 'nms(iou_threshold=0.5)' 'boxes=[[0, 0, 9, 9], [0, 0, 9, 8]]' "
      "'scores=[0.2, 0.7]' --json ";
  EXPECT_EQ(Output(nms), "{\"indices\": [1]}\n");
  EXPECT_EQ(Output(nms + "'classes=[3, 4]'"), "{\"indices\": [1, 0]}\n");
  EXPECT_EQ(Output(nms + "'classes:UINT8=[3, 3]'"), "{\"indices\": [1]}\n");
  EXPECT_EQ(Output(nms + "-p score_threshold=0.9"), "{\"indices\": []}\n");
  EXPECT_THAT(Error(nms + "'classes=[3, 4.5]'"), AllOf(HasSubstr("classes"), HasSubstr("4.5")));
}

TEST_F(ProgramsTest, CallReadsArchivesAndTakesIntegerBoxes) {
  Output(R"(cp "$DATA/compressed.npz" '[my] arrays.npz')");
  EXPECT_EQ(Output("opserve call relu x='[my] arrays.npz' --json"),
            "{\"y\": [[0, 2, 0], [4, 0, 6]]}\n");
  EXPECT_EQ(Output("opserve call 'nms(iou_threshold=0.5)' boxes='[my] arrays.npz' "
                   "scores='[my] arrays.npz:scores' --json"),
            "{\"indices\": [1]}\n");
}

TEST_F(ProgramsTest, OpsListsPipelines) {
  const ServerProcess server(
      {"--backend=cpu", "--pipelines", folder_.Write("chains", "Best = softmax | argmax")});
  EXPECT_THAT(Run("opserve ops", server.address()).out,
              HasSubstr("\nPipelines\n  Best  softmax | argmax\n"));
  EXPECT_EQ(Run("opserve ops best", server.address()).out, "Best = softmax | argmax\n");
  EXPECT_THAT(Output("opserve ops"), Not(HasSubstr("Pipelines")));
}

TEST_F(ProgramsTest, CallNamesTheCauseOfAFailure) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"sofmax x=1", "NOT_FOUND"},
      {"relu logits.npy", "x=FILE.npy"},
      {"relu x=none.npy", "input x: cannot read none.npy: No such file"},
      {"relu 'x=[[1], [2, 3]]'", "input x: the array is ragged"},
      {"relu x:FLOAT=1", "the type is \"FLOAT\""},
      {"relu x=1 x:FP32=2", "x is given twice"},
      {"elu x=1 -p alpha=1 -p alpha=2", "alpha is given twice"},
      {"relu x=1 -o y.npy", "-o NAME=FILE.npy"},
      {"relu x=1 -o y=y.npy -o z=z.npy", "no output z, only y"},
      {"relu x=1 -o y=/dev/full", "cannot write /dev/full: No space left"},
      {"relu x=1 -o y=y.npz", "saved as .npy"},
      {"relu x=1 -o y=- --json", "--json needs standard output"},
      {"'top_k(k=1)' 'x=[1]' -o values=a.npy -o indices=./a.npy", "same file"},
      {"'top_k(k=1)' 'x=[1]' -o values=- -o indices=/dev/stdout", "same file"},
      {"'top_k(k=1)' 'x=[1]' -o values=/dev/full -o indices=i.npy", "No space left"},
      {"'top_k(k=1)' 'x=[1]' -o values=. -o indices=i.npy", "Is a directory"},
      {"relu x=1 >/dev/full", "standard output: No space left"},
  };
  for (const auto& [arguments, cause] : cases) {
    EXPECT_THAT(Error("opserve call " + arguments), HasSubstr(cause));
  }
  EXPECT_THAT(folder_.List(), IsEmpty());
}

TEST_F(ProgramsTest, AWriteThatRunsOutOfRoomLeavesTheOldFile) {
  folder_.Write("y.npy", "old");
  EXPECT_THAT(Error(R"(ulimit -f 8; opserve call relu x="$EXAMPLES/resnet/map.npy" -o y=y.npy)"),
              HasSubstr("cannot write y.npy: File too large"));
  EXPECT_THAT(folder_.List(), ElementsAre("y.npy"));
  EXPECT_EQ(folder_.Read("y.npy"), "old");
}

TEST_F(ProgramsTest, NamesAnAddressThatIsWrongOrSilent) {
  const std::string nobody = "unix:" + folder_.Path("socket");
  EXPECT_THAT(Error("opserve status", nobody), HasSubstr("UNAVAILABLE: " + nobody));
  EXPECT_THAT(Error("opserve ops", "no port"), HasSubstr("HOST:PORT"));
  EXPECT_THAT(Error("opserve status --tls"),
              ::testing::MatchesRegex("opserve: UNAVAILABLE: [^\n]*server uses TLS[^\n]*\n"));
  const FakeServer fake;
  EXPECT_THAT(Error("opserve call stall x=1 --timeout 0.02", fake.address()),
              HasSubstr("DEADLINE_EXCEEDED: " + fake.address()));
}

TEST_F(ProgramsTest, ExitsWithTwoForBadUsage) {
  for (const std::string arguments : {"", "cal", "call", "status --timeout 0"}) {
    const Outcome outcome = Run("opserve " + arguments);
    EXPECT_EQ(outcome.code, 2) << arguments;
    EXPECT_THAT(outcome.err, HasSubstr("--help"));
  }
}

TEST_F(ProgramsTest, DescribesItselfAndTheServer) {
  EXPECT_EQ(Output("opserve --version"), "opserve " OPSERVE_VERSION "\n");
  EXPECT_THAT(Output("opserve status"), ContainsRegex(OPSERVE_VERSION ": ready.*cpu .* no +up"));
  EXPECT_THAT(Output("opserve ops"),
              AllOf(HasSubstr("softmax(axis=-1, beta=1)"),
                    HasSubstr("x, rois -> y, where x is FP32"), HasSubstr("x_scale")));
  EXPECT_THAT(Output("opserve ops roi_pool"), ContainsRegex("pooled_h .* required.*default caffe"));
  EXPECT_THAT(Error("opserve ops none"), HasSubstr("no operator or pipeline none"));
}

TEST_F(ProgramsTest, EscapesTheServersText) {
  const FakeServer fake;
  const std::vector<std::pair<std::string, int>> commands = {
      {"call fail x=1", 1}, {"call short x=1", 1}, {"call control x=1", 0},
      {"ops", 0},           {"status", 1},         {"call control x=1 --json", 0}};
  for (const auto& [command, code] : commands) {
    const Outcome outcome = Run("opserve " + command, fake.address());
    EXPECT_EQ(outcome.code, code) << command;
    EXPECT_THAT(outcome.out + outcome.err,
                AllOf(HasSubstr(R"(a\x1b[2Jb)"), Not(HasSubstr("\x1b"))));
  }
}

// The FP32 figures are PyTorch's and torchvision's.
TEST_F(ProgramsTest, TheResNetExampleFindsTheCat) {
  const std::string example = R"("$BUILD/bin/opserve-resnet-example" --server "$SERVER" )";
  EXPECT_THAT(Output(example + R"("$EXAMPLES/resnet")"),
              AllOf(HasSubstr("FP32 logits, on cpu\n   96.1%  Egyptian cat\n    1.8%  tabby\n"),
                    ContainsRegex("UINT8 logits, on cpu\n +9[56]\\..%  Egyptian cat\n"),
                    ContainsRegex("where not 0\n.* 24[56]/256  Egyptian cat\n"),
                    ContainsRegex("left eye +1.00 +0.83 +0.42 +0.40 +0.49\n")));
  EXPECT_THAT(Error(example + "."), HasSubstr("logits.npy: No such file"));
}

TEST_F(ProgramsTest, TheExampleProjectBuildsAgainstAnInstallThatWasMoved) {
  Output("export CXX='" OPSERVE_CXX "' CXXFLAGS='" OPSERVE_CXX_FLAGS "' CMAKE='" OPSERVE_CMAKE
         "' CMAKE_GENERATOR='" OPSERVE_GENERATOR R"('
         set -e
         "$CMAKE" --install "$BUILD" --component client --prefix "$PWD/installed"
         mv installed moved
         "$CMAKE" -S "$EXAMPLES/cpp" -B build -DCMAKE_PREFIX_PATH="$PWD/moved"
         "$CMAKE" --build build)");
  EXPECT_THAT(Output(R"(build/softmax_example "$SERVER")"),
              ContainsRegex("FP32 on cpu: 0\\.0900[0-9]* 0\\.2447[0-9]* 0\\.6652[0-9]*\n"
                            "UINT8 on cpu: 23 63 170\n"));
  EXPECT_THAT(Output("ldd moved/bin/opserve"),
              AllOf(HasSubstr("libc.so"), Not(ContainsRegex("OpenCL|EGL|GLES"))));
}

}  // namespace
}  // namespace opserve
