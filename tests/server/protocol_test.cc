// What the calls answer, and how they refuse.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <google/protobuf/wrappers.pb.h>

#include <numeric>

#include "proto/admin.pb.h"
#include "tests/server/caller.h"
#include "tests/server/server_process.h"

namespace opserve {
namespace {

using enum absl::StatusCode;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// One server for all tests, which also shows that no bad request harms the next.
const Caller& Server() {
  static const ServerProcess kProcess;
  static const Caller kCaller(kProcess.address());
  return kCaller;
}

absl::StatusOr<Response> Infer(const std::string& text) { return Server().Infer(FromText(text)); }

std::string Parameter(const std::string& name, const std::string& value) {
  return fmt::format("parameters {{ key: '{}' value {{ {} }} }}", name, value);
}

// A request whose input `x` has `fields`.
std::string WithX(const std::string& model, const std::string& fields) {
  return fmt::format("model_name: '{}' inputs {{ name: 'x' {} }}", model, fields);
}

template <typename Result>
absl::StatusOr<Result> AskAboutModel(const std::string& method, const std::string& text) {
  // The requests of ModelReady and ModelMetadata have the same fields.
  return Server().Call<Result>(kInference + method, FromText<inference::ModelReadyRequest>(text));
}

template <typename Result>
Result Ask(const std::string& method) {
  return Server().Call<Result>(method, inference::ServerLiveRequest()).value();
}

TEST(Infer, EchoesNameAndIdAndSaysWhereItRan) {
  const auto response = Server().Infer(
      VectorRequest(" Leaky_ReLU ( alpha = 0.5 )", {-4, 3}, "id: 'é 7' model_version: '1'"));
  EXPECT_THAT(Values(response), ElementsAre(-2, 3));
  EXPECT_EQ(response->model_name(), " Leaky_ReLU ( alpha = 0.5 )");
  EXPECT_EQ(response->model_version(), "1");
  EXPECT_EQ(response->id(), "é 7");
  EXPECT_EQ(response->parameters().at("backend").string_param(), "cpu");
  EXPECT_EQ(response->parameters().at("batch_size").int64_param(), 1);
  ASSERT_EQ(response->outputs_size(), 1);
  EXPECT_EQ(response->outputs(0).name(), "y");
  EXPECT_EQ(response->outputs(0).datatype(), "FP32");
  EXPECT_THAT(response->outputs(0).shape(), ElementsAre(2));
  EXPECT_THAT(response->outputs(0).parameters(), IsEmpty());
}

TEST(Infer, TakesAnAttributeAsAnyKindOfParameter) {
  for (const char* value :
       {"double_param: 3", "int64_param: 3", "uint64_param: 3", "string_param: '3'"}) {
    EXPECT_THAT(Values(Server().Infer(VectorRequest("linear", {2}, Parameter("alpha", value)))),
                ElementsAre(6))
        << value;
  }
}

TEST(Infer, ReservedParametersAreNotAttributes) {
  for (const std::string& parameter : {
           Parameter("priority", "uint64_param: 1"),
           Parameter("priority", "uint64_param: 18446744073709551615"),
           Parameter("priority", "string_param: '0'"),
           Parameter("timeout", "int64_param: 0"),
           Parameter("timeout", "string_param: '60000000'"),
           Parameter("timeout", "int64_param: 9223372036854775807"),
           Parameter("timeout", "uint64_param: 18446744073709551615"),
           Parameter("sequence_id", "string_param: 'a'"),
           Parameter("sequence_start", "bool_param: true"),
           Parameter("sequence_end", "bool_param: true"),
           Parameter("headers", "string_param: ''"),
           Parameter("binary_data_output", "bool_param: true"),
           Parameter("triton_enable_empty_final_response", "bool_param: true"),
           Parameter("backend", "string_param: 'cpu'"),
       }) {
    EXPECT_THAT(Server().Infer(VectorRequest("relu", {1}, parameter)).status(), Is(kOk))
        << parameter;
  }
}

TEST(Infer, APriorityIsAWholeNumber) {
  for (const char* value : {"int64_param: -1", "double_param: 1.5", "string_param: 'high'"}) {
    EXPECT_THAT(Server().Infer(VectorRequest("relu", {1}, Parameter("priority", value))).status(),
                Is(kInvalidArgument, "'priority'"));
  }
}

TEST(Infer, TakesTypedContents) {
  const std::string dequantize = "identity(x_scale=1, x_zero_point=0, y_dtype=FP32)";
  const auto typed = [](const std::string& model, const char* type, const char* contents) {
    return Values(Infer(
        WithX(model, fmt::format("datatype: '{}' shape: 2 contents {{ {} }}", type, contents))));
  };
  EXPECT_THAT(typed("abs", "FP32", "fp32_contents: [-1.5, 2]"), ElementsAre(1.5, 2));
  EXPECT_THAT(typed(dequantize, "UINT8", "uint_contents: [0, 255]"), ElementsAre(0, 255));
  EXPECT_THAT(typed(dequantize, "INT8", "int_contents: [-128, 127]"), ElementsAre(-128, 127));
  EXPECT_THAT(typed(dequantize, "INT16", "int_contents: [-32768, 9]"), ElementsAre(-32768, 9));
}

TEST(Infer, TakesBoxesOfEveryNumericTypeAndInputsInAnyOrder) {
  for (const auto& [type, field] : {std::pair{"UINT16", "uint"},
                                    {"UINT32", "uint"},
                                    {"UINT64", "uint64"},
                                    {"INT32", "int"},
                                    {"INT64", "int64"},
                                    {"FP64", "fp64"}}) {
    const auto response = Infer(fmt::format(
        R"(model_name: 'roi_pool(pooled_h=1, pooled_w=2)' outputs {{ name: 'y' }}
           inputs {{ name: 'rois' datatype: '{}' shape: [1, 5]
                     contents {{ {}_contents: [0, 1, 0, 3, 0] }} }}
           inputs {{ name: 'x' datatype: 'FP32' shape: [1, 1, 1, 5]
                     contents {{ fp32_contents: [0, 1, 2, 3, 4] }} }})",
        type, field));
    EXPECT_THAT(Values(response), ElementsAre(2, 3)) << type;
  }
}

TEST(Infer, CarriesScaleAndZeroPointAsTensorParameters) {
  const auto response =
      Infer(WithX("relu", "datatype: 'UINT8' shape: 2 contents { uint_contents: [3, 200] }" +
                              Parameter("scale", "double_param: 0.25") +
                              Parameter("zero_point", "int64_param: 100")));
  EXPECT_THAT(Values<uint8_t>(response), ElementsAre(100, 200));
  EXPECT_EQ(response->outputs(0).parameters().at("scale").double_param(), 0.25);
  EXPECT_EQ(response->outputs(0).parameters().at("zero_point").int64_param(), 100);
}

TEST(Infer, TakesScalarsAndEmptyTensors) {
  const auto scalar = Infer(WithX("abs", "datatype: 'FP32' contents { fp32_contents: -2 }"));
  EXPECT_THAT(Values(scalar), ElementsAre(2));
  EXPECT_THAT(scalar->outputs(0).shape(), IsEmpty());
  for (const char* raw : {"", "raw_input_contents: ''"}) {
    const auto empty = Infer(WithX("softmax", "datatype: 'FP32' shape: [3, 0]") + raw);
    EXPECT_THAT(Values(empty), IsEmpty());
    EXPECT_THAT(empty->outputs(0).shape(), ElementsAre(3, 0));
  }
}

TEST(Infer, TakesTensorsPastGrpcsUsualLimit) {
  std::vector<float> x(3'000'001);
  std::iota(x.begin(), x.end(), 0.0F);
  EXPECT_TRUE(Values(Server().Infer(VectorRequest("identity", x))) == x);
}

TEST(Refusal, NamesWhatIsWrongWithTheModelOrAParameter) {
  struct Case {
    std::string model, more;
    absl::StatusCode code;
    std::string words;
  };
  for (const Case& c : std::vector<Case>{
           {"sofmax", "", kNotFound, "softmax"},
           {"relu(", "", kInvalidArgument, ""},
           {std::string(100'000, 'a'), "", kInvalidArgument, "1024"},
           {"relu", "model_version: '2'", kInvalidArgument, "version"},
           {"elu", Parameter("alhpa", "double_param: 1"), kInvalidArgument, "alhpa"},
           {"elu(alpha=1)", Parameter("alpha", "double_param: 1"), kInvalidArgument, "alpha"},
           {"elu", Parameter("alpha", "string_param: 'one'"), kInvalidArgument, "alpha"},
           {"elu", Parameter("alpha", ""), kInvalidArgument, "has no value"},
           {"relu", Parameter("backend", "string_param: 'cuda'"), kInvalidArgument, "cuda"},
           {"relu", Parameter("backend", "int64_param: 0"), kInvalidArgument, "backend"},
           {"relu", Parameter("backend", "string_param: 'opencl'"), kInvalidArgument, "opencl"},
           {"relu", Parameter("timeout", "int64_param: -1"), kInvalidArgument, "timeout"},
           {"relu", Parameter("timeout", "string_param: 'soon'"), kInvalidArgument, "timeout"},
           {"relu", Parameter("timeout", "double_param: nan"), kInvalidArgument, "timeout"},
           {"relu", Parameter("timeout", "double_param: 0.001"), kDeadlineExceeded, ""},
           {"relu", "outputs { name: 'z' }", kInvalidArgument, "the model gives y"},
           {"relu", "outputs { name: 'y' } outputs { name: 'y' }", kInvalidArgument, "once"},
           {"relu", "outputs { name: 'y' " + Parameter("classification", "int64_param: 5") + "}",
            kInvalidArgument, "classification"},
       }) {
    EXPECT_THAT(Server().Infer(VectorRequest(c.model, {1}, c.more)).status(), Is(c.code, c.words))
        << c.model.substr(0, 20) << " " << c.more;
  }
}

TEST(Refusal, NamesWhatIsWrongWithAnInput) {
  const std::string one = "datatype: 'FP32' shape: 1 contents { fp32_contents: 1 }";
  const std::string raw = "raw_input_contents: 'abcd'";
  const auto x = [](const std::string& fields) { return WithX("relu", fields); };
  for (const auto& [request, words] : std::vector<std::pair<std::string, std::string>>{
           {"model_name: 'relu'", "x"},
           {"model_name: 'relu' inputs { name: 'image' " + one + "}", "image"},
           {x(one) + "inputs { name: 'x' " + one + "}", "x"},
           {x("datatype: 'BYTES' shape: 1") + raw, "BYTES"},
           {x("datatype: 'INT32' shape: 1") + raw, "INT32"},
           {x("datatype: 'FP32' shape: 2") + raw, "8"},
           {x("datatype: 'FP32' shape: -1") + raw, "-1"},
           {x("datatype: 'FP32' shape: [1, 1, 1, 1, 1, 1, 1, 1, 1]") + raw, "9"},
           {x("datatype: 'FP32' shape: 1") + raw + raw, "2 entries for 1 inputs"},
           {x(one) + raw, "mixed"},
           {x("datatype: 'FP32' shape: 3"), "0 values, but shape [3] needs 3"},
           {x("datatype: 'FP32' shape: 1 contents { fp64_contents: 1 }"), "fp32_contents"},
           {x("datatype: 'FP16' shape: 1 contents { fp32_contents: 1 }"), "raw_input_contents"},
           {x("datatype: 'UINT8' shape: 2 contents { uint_contents: [0, 256] }"), "256 at index 1"},
           {x("datatype: 'INT8' shape: 1 contents { int_contents: -129 }"), "range of INT8"},
           {x(one + Parameter("scale", "double_param: 1")), "scale"},
           {x(one + Parameter("scale", "double_param: -1")), "positive"},
           {x(one + Parameter("zero_point", "double_param: 0.5")), "integer"},
           {x(one + Parameter("shared_memory_region", "string_param: 'a'")), "shared_memory"},
       }) {
    EXPECT_THAT(Infer(request).status(), Is(kInvalidArgument, words)) << request;
  }
}

TEST(Refusal, OfDimensionsWhoseProductWraps) {
  // In 32 or 64 bits, each has no bytes.
  for (const char* shape : {"[65536, 65536]", "[1073741824]", "[4294967296, 4294967296]",
                            "[4611686018427387904]", "[-9223372036854775808, 2]"}) {
    for (const char* raw : {"", "raw_input_contents: ''"}) {
      EXPECT_THAT(
          Infer(WithX("relu", fmt::format("datatype: 'FP32' shape: {}", shape)) + raw).status(),
          testing::AnyOf(Is(kInvalidArgument, "shape"), Is(kResourceExhausted, "shape")))
          << shape;
    }
  }
}

TEST(Refusal, OfAMalformedMessage) {
  const std::string valid = VectorRequest("relu", {1, 2}).SerializeAsString();
  for (const char* method : {"ModelInfer", "ModelMetadata"}) {
    for (const std::string& bytes : {valid.substr(0, valid.size() - 1), std::string("\xff\xff")}) {
      EXPECT_THAT(Server().CallWithBytes(kInference + method, bytes).status(),
                  Is(kInvalidArgument, fmt::format("not a valid {}Request", method)));
    }
  }
  using namespace std::string_literals;
  // An empty id, with six bytes for its tag or for its length.
  for (const std::string& padded : {"\x9a\x80\x80\x80\x80\0\0"s, "\x1a\x80\x80\x80\x80\x80\0"s}) {
    EXPECT_THAT(Server().CallWithBytes(kInference + "ModelInfer", valid + padded).status(),
                Is(kInvalidArgument, "not a valid"));
  }
  EXPECT_THAT(Server().CallWithBytes(kInference + "ModelInfer", "").status(), Is(kInvalidArgument));
}

TEST(Refusal, KeepsACallersTextShortAndHarmless) {
  Request request = VectorRequest("relu", {1});
  request.mutable_inputs(0)->set_datatype("\x1b[2J\n" + std::string(100'000, 'a'));
  const absl::Status status = Server().Infer(request).status();
  EXPECT_THAT(status, Is(kInvalidArgument, "datatype"));
  EXPECT_LT(status.message().size(), 500);
  EXPECT_EQ(status.message().find_first_of("\x1b\n"), std::string::npos);
}

TEST(Queries, DescribeTheServer) {
  EXPECT_TRUE(Ask<inference::ServerLiveResponse>(kInference + "ServerLive").live());
  EXPECT_TRUE(Ask<inference::ServerReadyResponse>(kInference + "ServerReady").ready());
  const auto metadata = Ask<inference::ServerMetadataResponse>(kInference + "ServerMetadata");
  EXPECT_EQ(metadata.name(), "opserve");

  const auto status = Ask<v1::GetStatusResponse>("/opserve.v1.Admin/GetStatus");
  EXPECT_THAT(status.version(), testing::MatchesRegex("[0-9]+\\.[0-9]+\\.[0-9]+"));
  EXPECT_EQ(status.version(), metadata.version());
  EXPECT_TRUE(status.ready());
  ASSERT_EQ(status.devices_size(), 1);
  EXPECT_EQ(status.devices(0).backend(), "cpu");
  EXPECT_FALSE(status.devices(0).hardware());
  EXPECT_TRUE(status.devices(0).up());
}

TEST(Queries, DescribeAModel) {
  using Metadata = inference::ModelMetadataResponse;
  EXPECT_EQ(AskAboutModel<Metadata>("ModelMetadata", "name: 'ReLU (x_dtype=INT8)'")
                .value()
                .ShortDebugString(),
            FromText<Metadata>(R"(name: 'ReLU (x_dtype=INT8)' versions: '1' platform: 'opserve'
                                  inputs { name: 'x' datatype: 'INT8' shape: -1 }
                                  outputs { name: 'y' datatype: 'INT8' shape: -1 })")
                .ShortDebugString());
  EXPECT_EQ(AskAboutModel<Metadata>("ModelMetadata", "name: 'roi_pool'").value().inputs_size(), 2);
  EXPECT_THAT(AskAboutModel<Metadata>("ModelMetadata", "name: 'rellu'").status(),
              Is(kNotFound, "relu"));

  const auto ready = [](const std::string& text) {
    return AskAboutModel<inference::ModelReadyResponse>("ModelReady", text).value().ready();
  };
  EXPECT_TRUE(ready("name: 'softmax(beta=2)' version: '1'"));
  EXPECT_FALSE(ready("name: 'softmax' version: '2'"));
  EXPECT_FALSE(ready("name: 'resnet'"));
}

TEST(Queries, ListOperators) {
  const auto list = Ask<v1::ListOperatorsResponse>("/opserve.v1.Admin/ListOperators");
  EXPECT_THAT(list.chain_attributes(),
              testing::Contains(testing::Property(&v1::Attribute::name, "x_scale")));
  const auto pool = std::ranges::find(list.operators(), "roi_pool", &v1::Operator::name);
  ASSERT_NE(pool, list.operators().end());
  EXPECT_THAT(pool->inputs(), ElementsAre("x", "rois"));
  EXPECT_THAT(pool->outputs(), ElementsAre("y"));
  EXPECT_THAT(pool->datatypes(), testing::Contains("FP32"));
  EXPECT_EQ(pool->attributes().at(0).name(), "pooled_h");
  EXPECT_TRUE(pool->attributes().at(0).required());
  EXPECT_EQ(pool->attributes().at(2).default_value(), "1");
}

TEST(Queries, GrpcHealth) {
  // The health messages have the same fields as these wrappers.
  const auto check = [](const std::string& service) {
    google::protobuf::StringValue request;
    request.set_value(service);
    return Server().Call<google::protobuf::Int32Value>("/grpc.health.v1.Health/Check", request);
  };
  constexpr int kServing = 1;
  EXPECT_EQ(check("").value().value(), kServing);
  EXPECT_EQ(check("inference.GRPCInferenceService").value().value(), kServing);
  EXPECT_THAT(check("other").status(), Is(kNotFound));
}

TEST(Queries, GrpcReflection) {
  // A stream of one request that sets one string field.
  const auto reflect = [](int field, const std::string& text) {
    const std::string header = {static_cast<char>(field << 3 | 2), static_cast<char>(text.size())};
    return Server()
        .CallWithBytes("/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
                       header + text)
        .value();
  };
  constexpr int kFileContainingSymbol = 4;
  constexpr int kListServices = 7;
  EXPECT_THAT(reflect(kListServices, "*"), HasSubstr("inference.GRPCInferenceService"));
  EXPECT_THAT(reflect(kListServices, "*"), HasSubstr("opserve.v1.Admin"));
  EXPECT_THAT(reflect(kFileContainingSymbol, "inference.GRPCInferenceService"),
              HasSubstr("raw_input_contents"));
}

}  // namespace
}  // namespace opserve
