#include "server/http_server.h"

#include <civetweb.h>

#include <array>
#include <mutex>
#include <string_view>
#include <utility>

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
  if (path == "/readyz") return service.ready() ? Page{200, "ready\n"} : Page{503, "not ready\n"};
  return {404, "The pages are /metrics, /healthz and /readyz.\n"};
}

void Send(const Page& page, mg_connection* connection) {
  mg_printf(connection,
            "HTTP/1.1 %d %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n"
            "Connection: close\r\n\r\n",
            page.status, mg_get_response_code_text(connection, page.status), page.content_type,
            page.body.size());
  if (std::string_view(mg_get_request_info(connection)->request_method) != "HEAD") {
    mg_write(connection, page.body.data(), page.body.size());
  }
}

}  // namespace

// What CivetWeb's threads share, and so what lives as long as they do.
struct HttpServer::Site {
  // Answers every request, so that CivetWeb's own file and script handlers never run.
  static int Respond(mg_connection* connection) {
    const mg_request_info& request = *mg_get_request_info(connection);
    const Page page = static_cast<Site*>(request.user_data)
                          ->Get(request.local_uri != nullptr ? request.local_uri : "");
    Send(page, connection);
    return page.status;
  }

  Page Get(std::string_view path) {
    const std::lock_guard lock(mutex);
    return service != nullptr ? PageAt(path, *service) : Page{503, "stopped\n"};
  }

  std::mutex mutex;
  Service* service = nullptr;
};

HttpServer::HttpServer(Site& site, std::string address)
    : site_(site), address_(std::move(address)) {}

HttpServer::~HttpServer() {
  const std::lock_guard lock(site_.mutex);
  site_.service = nullptr;
}

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const Address& address,
                                                              Service& service) {
  const std::string port = address.ToString();
  auto options = std::to_array<const char*>(
      {"listening_ports", port.c_str(), "num_threads", "16", "request_timeout_ms", "800", nullptr});
  const mg_callbacks callbacks{.begin_request = Site::Respond};
  auto site = std::make_unique<Site>();
  site->service = &service;
  mg_init_library(0);
  const mg_context* context = mg_start(&callbacks, site.get(), options.data());
  if (context == nullptr) return address.CannotListen("--metrics-listen");

  mg_server_port bound{};
  mg_get_server_ports(context, 1, &bound);
  return std::unique_ptr<HttpServer>(new HttpServer(*site.release(), address.WithPort(bound.port)));
}

}  // namespace opserve
