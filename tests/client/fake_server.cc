#include "tests/client/fake_server.h"

#include <absl/status/status.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <mutex>
#include <set>
#include <stdexcept>

#include "proto/admin.grpc.pb.h"
#include "proto/inference.grpc.pb.h"
#include "tests/server/eventually.h"

namespace opserve {
namespace {

constexpr const char* kText = FakeServer::kControlText;

using inference::ModelInferRequest;
using inference::ModelInferResponse;
using inference::ModelStreamInferResponse;

grpc::Status Misbehave(const std::string& fault, const grpc::ServerContext& context,
                       ModelInferResponse& response) {
  if (fault == "stall") {
    return Eventually([&] { return context.IsCancelled(); }) ? grpc::Status::CANCELLED
                                                             : grpc::Status::OK;
  }
  if (fault == "fail") return {grpc::StatusCode::ABORTED, kText};
  if (fault == "device hangs") {
    return {grpc::StatusCode::UNAVAILABLE, "it may still write to the output in shared memory"};
  }
  if (fault == "nothing") return grpc::Status::OK;

  const bool plain = fault == "plain" || fault == "hang up";
  if (!plain) (*response.mutable_parameters())["backend"].set_string_param(kText);
  auto& output = *response.add_outputs();
  output.set_name(plain ? "y" : kText);
  output.set_datatype(fault == "type" ? "BYTES" : "INT32");
  output.add_shape(fault == "negative" ? -1 : fault == "overflow" ? (int64_t{1} << 62) + 1 : 1);
  if (fault == "scale") (*output.mutable_parameters())["scale"].set_string_param("large");
  if (fault != "unpaired") response.add_raw_output_contents(fault == "short" ? "123" : "1234");
  return grpc::Status::OK;
}

FakeServer::Call Describe(const grpc::ServerContext& context, const ModelInferRequest& request,
                          bool streamed) {
  FakeServer::Call call = {request.model_name(), streamed, context.peer()};
  for (const auto& [key, value] : context.client_metadata()) {
    if (key == "authorization") call.authorization.append(value.data(), value.size());
  }
  for (const grpc::string_ref& name : context.auth_context()->GetPeerIdentity()) {
    call.identity.append(name.data(), name.size());
  }
  if (request.parameters().count("priority") != 0) {
    call.priority = request.parameters().at("priority").int64_param();
  }
  if (request.parameters().count("timeout") != 0) {
    call.timeout = request.parameters().at("timeout").int64_param();
  }
  return call;
}

struct FakeInference : inference::GRPCInferenceService::Service {
  grpc::Status ModelInfer(grpc::ServerContext* context, const ModelInferRequest* request,
                          ModelInferResponse* response) override {
    const grpc::Status status = Admit(Describe(*context, *request, /*streamed=*/false));
    return status.ok() ? Misbehave(request->model_name(), *context, *response) : status;
  }

  grpc::Status ModelStreamInfer(
      grpc::ServerContext* context,
      grpc::ServerReaderWriter<ModelStreamInferResponse, ModelInferRequest>* stream) override {
    for (ModelInferRequest request; stream->Read(&request);) {
      const std::string& fault = request.model_name();
      grpc::Status status = Admit(Describe(*context, request, /*streamed=*/true));
      if (fault == "hang up") break;
      if (fault == "too large") return {grpc::StatusCode::RESOURCE_EXHAUSTED, "too large"};
      ModelStreamInferResponse response;
      if (status.ok()) status = Misbehave(fault, *context, *response.mutable_infer_response());
      if (!status.ok()) {
        const auto code = static_cast<absl::StatusCode>(status.error_code());
        response.set_error_message(absl::StatusCodeToString(code) + ": " + status.error_message());
      }
      if (fault == "no code") response.set_error_message("something: went wrong");
      stream->Write(response);
    }
    return grpc::Status::OK;
  }

  grpc::Status SystemSharedMemoryRegister(
      grpc::ServerContext*, const inference::SystemSharedMemoryRegisterRequest* request,
      inference::SystemSharedMemoryRegisterResponse*) override {
    const std::lock_guard lock(mutex);
    return regions.insert(request->name()).second
               ? grpc::Status::OK
               : grpc::Status(grpc::StatusCode::ALREADY_EXISTS, request->name());
  }

  grpc::Status Admit(const FakeServer::Call& call) {
    const std::lock_guard lock(mutex);
    calls.push_back(call);
    if (!token.empty() && call.authorization != "Bearer " + token) {
      return {grpc::StatusCode::UNAUTHENTICATED, "wrong token"};
    }
    if (busy_for == 0) return grpc::Status::OK;
    --busy_for;
    return {grpc::StatusCode::UNAVAILABLE, "busy; retry later"};
  }

  std::mutex mutex;
  std::vector<FakeServer::Call> calls;
  std::set<std::string> regions;
  int busy_for = 0;
  std::string token;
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

std::shared_ptr<grpc::ServerCredentials> CredentialsFor(const FakeOptions& options) {
  if (options.certificate.empty()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions tls(
      options.client_ca.empty() ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                                : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  tls.pem_root_certs = options.client_ca;
  tls.pem_key_cert_pairs = {{options.key, options.certificate}};
  return grpc::SslServerCredentials(tls);
}

}  // namespace

struct FakeServer::Services {
  FakeInference inference;
  FakeAdmin admin;
  std::unique_ptr<grpc::Server> server;
};

FakeServer::FakeServer(const FakeOptions& options) : services_(std::make_unique<Services>()) {
  int port = 0;
  services_->server = grpc::ServerBuilder()
                          .AddListeningPort(options.address, CredentialsFor(options), &port)
                          .AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0)
                          .RegisterService(&services_->inference)
                          .RegisterService(&services_->admin)
                          .BuildAndStart();
  if (port == 0) throw std::runtime_error("cannot listen on " + options.address);
  address_ = options.address.substr(0, options.address.rfind(':') + 1) + std::to_string(port);
}

FakeServer::~FakeServer() { services_->server->Shutdown(std::chrono::system_clock::now()); }

void FakeServer::BeBusyFor(int count) {
  const std::lock_guard lock(services_->inference.mutex);
  services_->inference.busy_for = count;
}

void FakeServer::RequireToken(const std::string& token) {
  const std::lock_guard lock(services_->inference.mutex);
  services_->inference.token = token;
}

std::vector<FakeServer::Call> FakeServer::calls() const {
  const std::lock_guard lock(services_->inference.mutex);
  return services_->inference.calls;
}

}  // namespace opserve
