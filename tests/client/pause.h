#pragma once

#include <sys/wait.h>

#include <csignal>

#include "tests/server/server_process.h"

namespace opserve {

// While this lives, the process hangs with its sockets open.
class Pause {
 public:
  explicit Pause(const Process& process) : pid_(process.pid()) {
    kill(pid_, SIGSTOP);
    waitpid(pid_, nullptr, WUNTRACED);
  }
  ~Pause() { kill(pid_, SIGCONT); }
  Pause(const Pause&) = delete;
  Pause& operator=(const Pause&) = delete;

 private:
  const pid_t pid_;
};

}  // namespace opserve
