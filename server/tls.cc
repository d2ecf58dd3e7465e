#include "server/tls.h"

#include <grpcpp/security/tls_certificate_provider.h>
#include <grpcpp/security/tls_credentials_options.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <sstream>

#include "engine/status.h"

namespace opserve {
namespace {

absl::StatusOr<std::string> Read(std::string_view flag, const std::string& path) {
  if (path.empty()) return "";
  const std::ifstream file(path);
  if (!file) return Invalid("{}: cannot read {}: {}", flag, Quote(path), std::strerror(errno));
  return (std::ostringstream() << file.rdbuf()).str();
}

absl::Status Unusable(std::string_view flag, const std::string& path, std::string_view expected) {
  ERR_clear_error();
  return Invalid("{}: {} is not {}", flag, Quote(path), expected);
}

}  // namespace

Tls::Copy::Copy() : file_(memfd_create("tls", MFD_CLOEXEC)) {}
Tls::Copy::~Copy() { close(file_); }

std::string Tls::Copy::path() const { return fmt::format("/proc/self/fd/{}", file_); }

bool Tls::Copy::Write(const std::string& text) const {
  return write(file_, text.data(), text.size()) == std::ssize(text);
}

void Tls::Copy::Become(const Copy& other) const { dup2(other.file_, file_); }

absl::Status Tls::Load() {
  if (files_.certificate.empty()) return absl::OkStatus();
  std::array<std::string, 3> texts;
  ASSIGN_OR_RETURN(texts[0], Read("--tls-cert", files_.certificate));
  ASSIGN_OR_RETURN(texts[1], Read("--tls-key", files_.key));
  ASSIGN_OR_RETURN(texts[2], Read("--tls-client-ca", files_.client_ca));
  if (texts == texts_ && !texts[0].empty()) return absl::OkStatus();

  const Copies drafts;
  for (size_t i = 0; i < drafts.size(); ++i) {
    if (!drafts[i].Write(texts[i])) return absl::UnavailableError("cannot copy the TLS files");
  }
  RETURN_IF_ERROR(Check(drafts));
  for (size_t i = 0; i < drafts.size(); ++i) copies_[i].Become(drafts[i]);
  texts_ = std::move(texts);
  return absl::OkStatus();
}

absl::Status Tls::Check(const Copies& drafts) const {
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context(SSL_CTX_new(TLS_server_method()),
                                                                  SSL_CTX_free);
  // OpenSSL would ask the terminal for a password.
  SSL_CTX_set_default_passwd_cb(context.get(), [](char*, int, int, void*) { return 0; });
  const auto& [certificate, key, client_ca] = drafts;
  if (SSL_CTX_use_certificate_chain_file(context.get(), certificate.path().c_str()) != 1) {
    return Unusable("--tls-cert", files_.certificate, "a PEM certificate with a strong enough key");
  }
  if (SSL_CTX_use_PrivateKey_file(context.get(), key.path().c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context.get()) != 1) {
    return Unusable("--tls-key", files_.key, "the key of --tls-cert, in PEM and with no password");
  }
  if (!files_.client_ca.empty() &&
      SSL_CTX_load_verify_locations(context.get(), client_ca.path().c_str(), nullptr) != 1) {
    return Unusable("--tls-client-ca", files_.client_ca, "a PEM certificate");
  }
  return absl::OkStatus();
}

std::shared_ptr<grpc::ServerCredentials> Tls::Credentials() const {
  namespace tls = grpc::experimental;
  if (files_.certificate.empty()) return grpc::InsecureServerCredentials();
  const auto& [certificate, key, client_ca] = copies_;
  const bool mutual = !files_.client_ca.empty();
  tls::TlsServerCredentialsOptions options(std::make_shared<tls::FileWatcherCertificateProvider>(
      key.path(), certificate.path(), mutual ? client_ca.path() : "", /*refresh_interval_sec=*/1));
  options.watch_identity_key_cert_pairs();
  if (mutual) {
    options.watch_root_certs();
    options.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return tls::TlsServerCredentials(options);
}

}  // namespace opserve
