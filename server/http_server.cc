#include "server/http_server.h"

#include <civetweb.h>

#include <array>
#include <string_view>

#include "engine/status.h"

namespace opserve {
namespace {

struct Page {
  int status;
  std::string body;
  const char* content_type = "text/plain; charset=utf-8";
};

Page PageAt(std::string_view path, Service& service) {
  if (path == "/metrics") {
    return {200, service.metrics.Render(service.engine),
            "text/plain; version=0.0.4; charset=utf-8"};
  }
  if (path == "/healthz") return {200, "live\n"};
  if (path == "/readyz") return service.ready ? Page{200, "ready\n"} : Page{503, "not ready\n"};
  return {404, "The pages are /metrics, /healthz and /readyz.\n"};
}

// Answers every request, so that CivetWeb's own file and script handlers never run.
int Respond(mg_connection* connection) {
  const mg_request_info& request = *mg_get_request_info(connection);
  const Page page = PageAt(request.local_uri != nullptr ? request.local_uri : "",
                           *static_cast<Service*>(request.user_data));
  mg_printf(connection,
            "HTTP/1.1 %d %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n"
            "Connection: close\r\n\r\n",
            page.status, mg_get_response_code_text(connection, page.status), page.content_type,
            page.body.size());
  if (std::string_view(request.request_method) != "HEAD") {
    mg_write(connection, page.body.data(), page.body.size());
  }
  return page.status;
}

}  // namespace

absl::StatusOr<HttpServer> HttpServer::Start(const Address& address, Service& service) {
  const std::string port = address.ToString();
  auto options = std::to_array<const char*>(
      {"listening_ports", port.c_str(), "num_threads", "4", "request_timeout_ms", "5000", nullptr});
  const mg_callbacks callbacks{.begin_request = Respond};
  mg_init_library(0);
  mg_context* context = mg_start(&callbacks, &service, options.data());
  if (context == nullptr) {
    return Error(absl::StatusCode::kUnavailable,
                 "--metrics-listen: cannot listen on {}; it is in use, or not an address that this "
                 "process may take",
                 port);
  }

  HttpServer server;
  server.context_.reset(context, mg_stop);
  mg_server_port bound{};
  mg_get_server_ports(context, 1, &bound);
  server.address_ = address.WithPort(bound.port);
  return server;
}

}  // namespace opserve
