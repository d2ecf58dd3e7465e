#include "client/credentials.h"

#include <absl/strings/ascii.h>
#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string_view>
#include <utility>

namespace opserve::internal {
namespace {

// gRPC servers refuse more than 8 KiB of metadata.
constexpr size_t kMaxTokenBytes = 7000;
constexpr size_t kMaxFileBytes = 4 << 20;

// A pipe gives its contents once, and may then block a reader for ever.
enum class Pipes : bool { kRead, kRefuse };

absl::Status Unusable(const std::string& path, std::string_view cause) {
  return absl::InvalidArgumentError(fmt::format("{}: {}", path, cause));
}

// Without the byte-order mark that some editors add. ASCII saved as UTF-16 becomes ASCII again.
std::string PlainText(std::string text) {
  if (text.starts_with("\xEF\xBB\xBF")) return text.substr(3);
  if (!text.starts_with("\xFF\xFE") && !text.starts_with("\xFE\xFF")) return text;
  std::erase(text, '\0');
  return text.substr(2);
}

absl::StatusOr<std::string> ReadText(const std::string& path, Pipes pipes) {
  if (path.empty()) return "";
  if (std::error_code error;
      pipes == Pipes::kRefuse && !std::filesystem::is_regular_file(path, error)) {
    return Unusable(path, "it cannot be read again");
  }
  std::FILE* file = std::fopen(path.c_str(), "rbe");
  if (file == nullptr) return absl::ErrnoToStatus(errno, "cannot read " + path);
  std::string text;
  for (int c = 0; text.size() <= kMaxFileBytes && (c = std::fgetc(file)) != EOF;) {
    text.push_back(static_cast<char>(c));
  }
  const int error = std::ferror(file) != 0 ? errno : 0;
  std::fclose(file);
  if (error != 0) return absl::ErrnoToStatus(error, "cannot read " + path);
  if (text.size() > kMaxFileBytes) return Unusable(path, "it is too large to be a credential");
  return PlainText(std::move(text));
}

absl::StatusOr<std::string> ReadAuthorization(const std::string& path, Pipes pipes) {
  absl::StatusOr<std::string> token = ReadText(path, pipes);
  if (!token.ok() || path.empty()) return token;
  absl::StripAsciiWhitespace(&*token);
  if (token->empty()) return Unusable(path, "it holds no token");
  if (token->size() > kMaxTokenBytes || !std::ranges::all_of(*token, absl::ascii_isgraph)) {
    return Unusable(path, fmt::format("expected one token: up to {} printable ASCII characters, "
                                      "with no space or line break among them",
                                      kMaxTokenBytes));
  }
  return "Bearer " + *token;
}

// The first object that `read` finds in `pem`, or null.
template <typename T, typename Reader>
std::unique_ptr<T, void (*)(T*)> ParsePem(const std::string& pem, Reader read, void (*free)(T*)) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> source(
      BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
  pem_password_cb* no_password = [](char*, int, int, void*) { return -1; };
  return {read(source.get(), nullptr, no_password, nullptr), free};
}

// gRPC would say only that it cannot connect.
absl::Status Check(const Credentials::Tls& tls, const ClientOptions& options) {
  constexpr std::string_view kNoCertificate = "it holds no PEM certificate";
  if (!options.tls_ca_file.empty() && !ParsePem(tls.roots, PEM_read_bio_X509_AUX, X509_free)) {
    return Unusable(options.tls_ca_file, kNoCertificate);
  }
  if (options.tls_cert_file.empty()) return absl::OkStatus();
  const auto certificate = ParsePem(tls.certificates, PEM_read_bio_X509_AUX, X509_free);
  if (!certificate) return Unusable(options.tls_cert_file, kNoCertificate);
  const auto key = ParsePem(tls.key, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  if (!key) return Unusable(options.tls_key_file, "it holds no unencrypted PEM private key");
  if (X509_check_private_key(certificate.get(), key.get()) != 1) {
    return Unusable(options.tls_key_file, "it is not the key of " + options.tls_cert_file);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<Credentials::Tls>> ReadTls(const ClientOptions& options, Pipes pipes) {
  if (options.tls_cert_file.empty() != options.tls_key_file.empty()) {
    return absl::InvalidArgumentError("a TLS certificate and its key must be given together");
  }
  if (!options.tls && options.tls_ca_file.empty() && options.tls_cert_file.empty()) {
    return std::nullopt;
  }
  Credentials::Tls tls;
  for (const auto& [path, pem] : {std::pair(&options.tls_ca_file, &tls.roots),
                                  std::pair(&options.tls_cert_file, &tls.certificates),
                                  std::pair(&options.tls_key_file, &tls.key)}) {
    absl::StatusOr<std::string> text = ReadText(*path, pipes);
    if (!text.ok()) return text.status();
    *pem = *std::move(text);
  }
  const absl::Status status = Check(tls, options);
  ERR_clear_error();  // Otherwise this thread's next TLS operation would see them.
  if (!status.ok()) return status;
  return tls;
}

}  // namespace

absl::StatusOr<Credentials> Credentials::Load(const ClientOptions& options) {
  const absl::StatusOr<std::optional<Tls>> tls = ReadTls(options, Pipes::kRead);
  if (!tls.ok()) return tls.status();
  const absl::StatusOr<std::string> authorization =
      ReadAuthorization(options.token_file, Pipes::kRead);
  if (!authorization.ok()) return authorization.status();
  return Credentials{*tls, *authorization};
}

Credentials Credentials::Reloaded(const ClientOptions& options) const {
  return {ReadTls(options, Pipes::kRefuse).value_or(tls),
          ReadAuthorization(options.token_file, Pipes::kRefuse).value_or(authorization)};
}

}  // namespace opserve::internal
