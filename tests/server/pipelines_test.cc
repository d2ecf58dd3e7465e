// Named chains: their file, their use, their compilation at start-up; and the cache of model names.
#include "server/pipelines.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "engine/devices.h"
#include "server/plan_cache.h"
#include "server/warm_up.h"
#include "tests/server/caller.h"
#include "tests/server/scratch_folder.h"
#include "tests/server/server_process.h"

namespace opserve {
namespace {

using namespace std::string_literals;
using enum absl::StatusCode;
using testing::_;
using testing::AllOf;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;

class Pipelines : public testing::Test {
 protected:
  // Gives the file's path.
  std::string Write(const std::string& text) const {
    folder_.Write("chains.txt", text);
    return path_;
  }

  ScratchFolder folder_;
  std::string path_ = folder_.path() + "/chains.txt";
};

TEST_F(Pipelines, MayBeSavedOnWindowsWithCommentsAndStraySpaces) {
  EXPECT_THAT(ReadPipelines(Write("\xEF\xBB\xBF# Café = relu\r\n \t\r\n"
                                  "  Top-5.v2\t=  softmax | top_k(k=5)  # for the app\r\n"
                                  "  # gone = abs\r\n"
                                  "size=abs"))
                  .value(),
              ElementsAre(FieldsAre("Top-5.v2", "softmax | top_k(k=5)", path_ + ":3", _),
                          FieldsAre("size", "abs", path_ + ":5", _)));
  EXPECT_THAT(ReadPipelines(Write("")).value(), testing::IsEmpty());
}

TEST_F(Pipelines, ABadLineIsNamedWithItsCause) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"softmax", "expected NAME = CHAIN"},
      {"softmax | top_k(k=5)", "expected NAME = CHAIN"},
      {"= relu", "expected NAME = CHAIN"},
      {"two words = relu", "'two words = relu'"},
      {"b =", "expected an operator"},
      {"b = top_k(k=5", "expected ',' or ')'"},
      {"b = sofmax", "unknown operator 'sofmax'"},
      {"b = top_k(kk=5)", "unknown attribute 'kk'"},
      {"b = a | relu", "unknown operator 'a'"},
      {"b = argmax(y_dtype=FP16)", "takes no y_dtype"},
      {"b = softmax(x_dtype=FP32, x_scale=1)", "for integer tensors"},
      {"A = abs", "already defined at " + path_ + ":1"},
      {"SoftMax = relu", "'SoftMax' is an operator's name"},
      {"# hidden\rb = abs", "lone CR"},
  };
  for (const auto& [line, cause] : cases) {
    EXPECT_THAT(ReadPipelines(Write("a = relu\n\n" + line + "\n")).status(),
                AllOf(Is(kInvalidArgument, path_ + ":3: "), Is(kInvalidArgument, cause)));
  }
  for (const std::string& utf16 : {"\xFF\xFE\n\0#\0"s, "\xFE\xFF\0#\0\n"s, "#\0\n\0"s}) {
    EXPECT_THAT(ReadPipelines(Write(utf16)).status(), Is(kInvalidArgument, "UTF-16"));
  }
}

TEST_F(Pipelines, ABadFileStopsTheServer) {
  for (const auto& [path, cause] : {std::pair(Write("a = rellu"), ":1: "),
                                    {path_ + "x", ": No such file"},
                                    {folder_.path(), ": Is a directory"}}) {
    Process server("opserved", {"--backend=cpu"}, {"OPSERVE_PIPELINES=" + path});
    EXPECT_EQ(server.Wait(), 1);
    EXPECT_THAT(server.Log(), HasSubstr(path + cause));
  }
}

TEST_F(Pipelines, AreModelsInEveryCall) {
  const ServerProcess server({"--backend=cpu", "--pipelines", Write("Peaks = abs | top_k")});
  EXPECT_EQ(server.Metric(R"(opserve_requests_total{code="OK",model="Peaks"})"), 0);
  const Caller caller(server.address());
  const auto peaks = [&](const std::string& name, int k) {
    const std::string parameter =
        fmt::format("parameters {{ key: 'k' value {{ int64_param: {} }} }}", k);
    return caller.Infer(VectorRequest(name, {1, -3, 2}, parameter));
  };
  // No request's parameters stay behind for the next.
  for (int i = 0; i < 10; ++i) {
    EXPECT_THAT(Values(peaks("peaks", 2)), ElementsAre(3, 2));
    EXPECT_THAT(Values(peaks("peaks", 1)), ElementsAre(3));
  }
  EXPECT_EQ(peaks(" PEAKS ", 1).value().model_name(), " PEAKS ");
  EXPECT_THAT(peaks("peak", 1).status(), Is(kNotFound, "the nearest pipeline is 'Peaks'"));
  EXPECT_EQ(server.Metric(R"(opserve_requests_total{code="OK",model="Peaks"})"), 21);

  const auto question = FromText<inference::ModelReadyRequest>("name: 'peaks '");
  EXPECT_TRUE(caller.Call<inference::ModelReadyResponse>(kInference + "ModelReady", question)
                  .value()
                  .ready());
  const auto metadata =
      caller.Call<inference::ModelMetadataResponse>(kInference + "ModelMetadata", question).value();
  EXPECT_EQ(metadata.name(), "peaks ");
  EXPECT_EQ(metadata.outputs().at(1).name(), "indices");
}

TEST_F(Pipelines, HaveRunOnEachGpuBackEndOnceTheServerIsReady) {
  const ServerProcess server({"--backend=cpu,opencl,gles,gles-fragment", "--pipelines",
                              Write("boxes = detect(head=yolov8)\nodd = softmax(axis=7)")});
  for (const std::string backend : {"opencl", "gles"}) {
    EXPECT_EQ(server.Metric("opserve_batch_requests_sum{backend=\"" + backend + "\"}"), 1);
  }
  EXPECT_THAT(server.Log(), AllOf(HasSubstr("'boxes' is not compiled on gles-fragment"),
                                  HasSubstr(":2: pipeline 'odd' takes no sample input")));
}

TEST(SampleJobs, ExistForEachKindOfChain) {
  for (const char* chain :
       {"softmax | top_k", "softmax(x_scale=0.1)", "relu(x_dtype=UINT8)", "relu(x_zero_point=-5)",
        "resize | argmax(axis=1)", "roi_align | relu", "roi_pool(layout=nhwc)", "nms", "detect",
        "sigmoid | detect(head=yolov5)"}) {
    EXPECT_THAT(MakeSampleJobs(Model::Parse(chain).value()).status(), Is(kOk)) << chain;
  }
}

TEST(PlanCache, StaysSmallAndRight) {
  const std::unique_ptr<Engine> engine = Engine::Start(FindDevices(BackendKind::kCpu), {}).value();
  Metrics metrics;
  SharedMemory shared_memory({});
  const Service service{*engine, metrics, shared_memory};
  PlanCache cache(service);
  const auto find = [&](size_t length, size_t raw_bytes) {
    Request request = VectorRequest("elu", std::vector<float>(length));
    request.clear_raw_input_contents();
    return cache.Find(request.SerializeAsString(), std::array{raw_bytes});
  };
  for (size_t i = 0; i < 3 * PlanCache::kMaxPlans; ++i) {
    const size_t length = i / 2;
    EXPECT_EQ(find(length, 4 * length)->plan.value().chain.output_bytes(), 4 * length);
    EXPECT_EQ(cache.size(), length % PlanCache::kMaxPlans + 1);
  }
  EXPECT_EQ(find(3, 12), find(3, 12));
  EXPECT_THAT(find(3, 11)->plan.status(), Is(kInvalidArgument, "11 bytes"));
}

}  // namespace
}  // namespace opserve
