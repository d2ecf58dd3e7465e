// Runs the programs from a shell, as a user would.
#pragma once

#include <string>

#include "tests/client/testing.h"
#include "tests/server/server_process.h"

namespace opserve {

struct Outcome {
  int code;
  std::string out;
  std::string err;
};

class ShellTest : public ::testing::Test {
 protected:
  // Runs `script` in `folder_`. There `opserve` calls the server at $SERVER.
  Outcome Run(const std::string& script, const std::string& address = "") {
    const TempFolder streams;
    Process shell("/bin/sh",
                  {"-c", R"(opserve() { "$BUILD/bin/opserve" "$@" --server "$SERVER"; }
                            cd "$1" && eval "$2" >"$3")",
                   "sh", folder_.Path(), script, streams.Path("out")},
                  {"BUILD=" OPSERVE_BUILD_DIR, "EXAMPLES=" OPSERVE_SOURCE_DIR "/client/examples",
                   "DATA=" OPSERVE_SOURCE_DIR "/tests/client/data",
                   "SERVER=" + (address.empty() ? server_.address() : address)});
    const int code = shell.Wait();
    return {code, streams.Read("out"), shell.Log()};
  }

  std::string Output(const std::string& script) {
    const Outcome outcome = Run(script);
    EXPECT_EQ(outcome.code, 0) << script << '\n' << outcome.out << outcome.err;
    return outcome.out;
  }

  std::string Error(const std::string& script, const std::string& address = "") {
    const Outcome outcome = Run(script, address);
    EXPECT_EQ(outcome.code, 1) << script;
    EXPECT_EQ(outcome.out, "") << script;
    return outcome.err;
  }

  ServerProcess server_;
  TempFolder folder_;
};

}  // namespace opserve
