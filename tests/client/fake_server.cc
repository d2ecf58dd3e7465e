#include "tests/client/fake_server.h"

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <atomic>

#include "proto/admin.grpc.pb.h"
#include "proto/inference.grpc.pb.h"
#include "tests/server/eventually.h"

namespace opserve {
namespace {

constexpr const char* kText = FakeServer::kControlText;

struct FakeInference : inference::GRPCInferenceService::Service {
  grpc::Status ModelInfer(grpc::ServerContext* context, const inference::ModelInferRequest* request,
                          inference::ModelInferResponse* response) override {
    const std::string& fault = request->model_name();
    if (fault == "stall") {
      ++stalled;
      return Eventually([&] { return context->IsCancelled(); }) ? grpc::Status::CANCELLED
                                                                : grpc::Status::OK;
    }
    if (fault == "fail") return {grpc::StatusCode::ABORTED, kText};
    if (fault == "nothing") return grpc::Status::OK;

    (*response->mutable_parameters())["backend"].set_string_param(kText);
    auto& output = *response->add_outputs();
    output.set_name(kText);
    output.set_datatype(fault == "type" ? "BYTES" : "INT32");
    output.add_shape(fault == "negative" ? -1 : fault == "overflow" ? (int64_t{1} << 62) + 1 : 1);
    if (fault == "scale") (*output.mutable_parameters())["scale"].set_string_param("large");
    if (fault != "unpaired") response->add_raw_output_contents(fault == "short" ? "123" : "1234");
    return grpc::Status::OK;
  }

  std::atomic<int> stalled = 0;
};

struct FakeAdmin : v1::Admin::Service {
  grpc::Status ListOperators(grpc::ServerContext*, const v1::ListOperatorsRequest*,
                             v1::ListOperatorsResponse* response) override {
    v1::Operator& op = *response->add_operators();
    op.set_name(kText);
    op.set_summary(kText);
    op.add_inputs(kText);
    response->add_chain_attributes()->set_name(kText);
    response->add_pipelines()->set_chain(kText);
    return grpc::Status::OK;
  }

  grpc::Status GetStatus(grpc::ServerContext*, const v1::GetStatusRequest*,
                         v1::GetStatusResponse* response) override {
    response->set_version(kText);
    response->add_devices()->set_name(kText);
    return grpc::Status::OK;
  }
};

}  // namespace

struct FakeServer::Services {
  FakeInference inference;
  FakeAdmin admin;
  std::unique_ptr<grpc::Server> server;
};

FakeServer::FakeServer() : services_(std::make_unique<Services>()) {
  int port = 0;
  services_->server = grpc::ServerBuilder()
                          .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port)
                          .RegisterService(&services_->inference)
                          .RegisterService(&services_->admin)
                          .BuildAndStart();
  address_ = "127.0.0.1:" + std::to_string(port);
}

FakeServer::~FakeServer() { services_->server->Shutdown(std::chrono::system_clock::now()); }

int FakeServer::stalled() const { return services_->inference.stalled; }

}  // namespace opserve
