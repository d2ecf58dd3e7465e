#include "tests/server/server_process.h"

#include <civetweb.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <string_view>
#include <system_error>
#include <utility>

#include "tests/server/eventually.h"

namespace opserve {
namespace {

int Checked(int result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

std::vector<char*> NullTerminated(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

// What stands between the first `marker` and the end of its line.
std::optional<std::string> RestOfLine(const std::string& text, const std::string& marker) {
  const size_t found = text.find(marker);
  if (found == std::string::npos) return std::nullopt;
  const size_t begin = found + marker.size();
  return text.substr(begin, text.find('\n', begin) - begin);
}

}  // namespace

Process::Process(const std::string& program, std::vector<std::string> arguments,
                 std::vector<std::string> environment)
    : log_file_(Checked(memfd_create("log", MFD_CLOEXEC), "memfd_create")) {
  Checked(fcntl(log_file_, F_SETFL, O_APPEND), "fcntl");
  arguments.insert(arguments.begin(),
                   std::filesystem::read_symlink("/proc/self/exe").replace_filename(program));
  // Of two entries with one name, getenv finds the first.
  environment.emplace_back("OPSERVE_LISTEN=127.0.0.1:0");
  environment.emplace_back("OPSERVE_METRICS_LISTEN=127.0.0.1:0");
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with("OPSERVE_")) environment.emplace_back(*entry);
  }
  const std::vector<char*> argv = NullTerminated(arguments);
  const std::vector<char*> envp = NullTerminated(environment);

  pid_ = Checked(fork(), "fork");
  if (pid_ != 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(log_file_, STDOUT_FILENO);
  dup2(log_file_, STDERR_FILENO);
  execve(argv[0], argv.data(), envp.data());
  perror(argv[0]);
  _exit(127);
}

Process::~Process() {
  if (Running()) {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }
  close(log_file_);
}

std::string Process::Log() const {
  std::ostringstream log;
  log << std::ifstream(fmt::format("/proc/self/fd/{}", log_file_)).rdbuf();
  return log.str();
}

bool Process::Running() {
  if (int status = 0; !exit_code_ && waitpid(pid_, &status, WNOHANG) == pid_) {
    exit_code_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return !exit_code_;
}

int Process::Wait() {
  if (!Eventually([&] { return !Running(); })) {
    throw std::runtime_error("The process does not end:\n" + Log());
  }
  return *exit_code_;
}

int Process::Stop(int signal) {
  if (Running()) kill(pid_, signal);
  return Wait();
}

ServerProcess::ServerProcess(std::vector<std::string> flags, std::vector<std::string> environment)
    : Process("opserved", std::move(flags), std::move(environment)) {
  if (!Eventually([&] { return !Running() || RestOfLine(Log(), "] Ready"); }) || !Running()) {
    throw std::runtime_error("opserved did not start:\n" + Log());
  }
  address_ = RestOfLine(Log(), "Serving gRPC on ").value();
  metrics_address_ = RestOfLine(Log(), "Serving metrics on ").value();
}

std::string ServerProcess::HttpGet(const std::string& path) const {
  [[maybe_unused]] static const unsigned kFeatures = mg_init_library(0);
  const size_t colon = metrics_address_.rfind(':');
  const std::string host = metrics_address_.substr(0, colon);
  std::array<char, 4096> buffer{};
  const std::unique_ptr<mg_connection, decltype(&mg_close_connection)> connection(
      mg_download(host.c_str(), std::stoi(metrics_address_.substr(colon + 1)), /*use_ssl=*/0,
                  buffer.data(), buffer.size(), "GET %s HTTP/1.0\r\n\r\n", path.c_str()),
      mg_close_connection);
  if (!connection) throw std::runtime_error(fmt::format("GET {}: {}", path, buffer.data()));

  std::string response = fmt::format("{}\n", mg_get_response_info(connection.get())->status_code);
  for (int size = 0; (size = mg_read(connection.get(), buffer.data(), buffer.size())) > 0;) {
    response.append(buffer.data(), size);
  }
  return response;
}

std::optional<double> ServerProcess::Metric(const std::string& series) const {
  const auto value = RestOfLine(HttpGet("/metrics"), fmt::format("\n{} ", series));
  return value ? std::optional(std::stod(*value)) : std::nullopt;
}

}  // namespace opserve
