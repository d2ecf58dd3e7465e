// Runs the project's real programs from tests. They are found beside the test's own binary.
// Whatever keeps a fixture from doing its job throws, which fails the test.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <optional>
#include <string>
#include <vector>

namespace opserve {

// A child process that does not outlive this object, or the thread that made it.
class Process {
 public:
  // `environment` holds NAME=VALUE entries to add. The child inherits no OPSERVE_ variable, and
  // a server listens on free loopback ports unless it is told otherwise.
  Process(const std::string& program, std::vector<std::string> arguments,
          std::vector<std::string> environment = {});
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  // Standard output and standard error so far, interleaved.
  std::string Log() const;

  bool Running();
  pid_t pid() const { return pid_; }

  // The exit code, or 128 plus the signal that ended the process.
  int Wait();
  int Stop(int signal = SIGTERM);

 private:
  int log_file_ = -1;
  pid_t pid_ = -1;
  std::optional<int> exit_code_;
};

// An opserved that is ready for calls.
class ServerProcess : public Process {
 public:
  explicit ServerProcess(std::vector<std::string> flags = {"--backend=cpu"},
                         std::vector<std::string> environment = {});

  // The first --listen address and the --metrics-listen address, with the ports that were bound.
  const std::string& address() const { return address_; }
  const std::string& metrics_address() const { return metrics_address_; }

  // A GET from the metrics address: the status code on a line of its own, then the body.
  std::string HttpGet(const std::string& path) const;

  // The value of one series, written as /metrics shows it: `name{label="value"}`.
  std::optional<double> Metric(const std::string& series) const;

 private:
  std::string address_;
  std::string metrics_address_;
};

}  // namespace opserve
