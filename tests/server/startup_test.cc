// Flags, addresses, devices and the limits that come from the machine.
#include <gmock/gmock.h>

#include "engine/resources.h"
#include "server/address.h"
#include "tests/server/caller.h"
#include "tests/server/scratch_folder.h"
#include "tests/server/server_process.h"

namespace opserve {
namespace {

using enum absl::StatusCode;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using Words = std::vector<std::string>;

// The log of an opserved that must end by itself with `exit_code`.
std::string LogOfRun(int exit_code, const Words& flags, const Words& environment = {}) {
  Process process("opserved", flags, environment);
  EXPECT_EQ(process.Wait(), exit_code) << process.Log();
  return process.Log();
}

void ExpectServes(const std::string& address) {
  EXPECT_THAT(Values(Caller(address).Infer(VectorRequest("relu", {-1, 2}))), ElementsAre(0, 2));
}

TEST(Flags, VersionAndHelp) {
  EXPECT_THAT(LogOfRun(0, {"--version"}), ContainsRegex("^opserved [0-9]+\\.[0-9]+"));
  EXPECT_THAT(LogOfRun(0, {"--help"}), HasSubstr("OPSERVE_MAX_INFLIGHT_BYTES"));
}

TEST(Flags, ListingDevicesListensNowhereSoNeedsNoInsecure) {
  EXPECT_THAT(LogOfRun(0, {"--list-devices"}, {"OPSERVE_LISTEN=192.0.2.1:1"}), HasSubstr("cpu: "));
}

TEST(Flags, ARefusalAtTheDoorIsCounted) {
  const ScratchFolder folder;
  folder.Write("token", "secret");
  const ServerProcess server({"--backend=cpu", "--token-file", folder.path() + "/token"});
  EXPECT_THAT(Caller(server.address()).Infer(VectorRequest("relu", {1})).status(),
              Is(kUnauthenticated));
  EXPECT_EQ(server.Metric(R"-(opserve_requests_total{code="UNAUTHENTICATED",model="(unread)"})-"),
            1);
}

TEST(Flags, AMistakeNamesTheFlag) {
  for (const auto& [flag, value] : {std::pair<std::string, std::string>{"--backend", "cuda"},
                                    {"--backend", "auto,cpu"},
                                    {"--listen", "8001"},
                                    {"--metrics-listen", "unix:metrics"},
                                    {"--metrics-listen", "[::1]:0"},
                                    {"--max-request-bytes", "0"},
                                    {"--max-request-bytes", "-1"},
                                    {"--max-inflight-bytes", "plenty"},
                                    {"--max-inflight-bytes", "4 apples"},
                                    {"--max-inflight-bytes", "99999999999999999999999"},
                                    {"--max-batch-requests", "0"},
                                    {"--grace-period", "soon"},
                                    {"--device-timeout", "-1s"},
                                    {"--log-format", "xml"},
                                    {"--tls-cert", "alone.pem"},
                                    {"--tls-client-ca", "alone.pem"},
                                    {"--unknown", "1"}}) {
    EXPECT_THAT(LogOfRun(2, {flag + "=" + value}), HasSubstr(flag));
  }
}

TEST(Flags, ComeFromTheEnvironmentUnlessGiven) {
  const ServerProcess server({"--max-inflight-bytes=2MiB"},
                             {"OPSERVE_BACKEND=cpu", "OPSERVE_MAX_REQUEST_BYTES=1000",
                              "OPSERVE_MAX_INFLIGHT_BYTES=5000", "OPSERVE_REQUIRE_GPU=0"});
  EXPECT_THAT(server.Log(), HasSubstr("1000 bytes for a request, 2097152 bytes in flight"));
  EXPECT_THAT(LogOfRun(2, {}, {"OPSERVE_MAX_REQUEST_BYTES=plenty"}), HasSubstr("plenty"));
}

TEST(Flags, TheRequestLimitFollowsALowerInflightLimit) {
  EXPECT_THAT(ServerProcess({"--backend=cpu", "--max-inflight-bytes=1MB"}).Log(),
              HasSubstr("1000000 bytes for a request"));
  EXPECT_THAT(ServerProcess({"--backend=cpu", "--max-inflight-bytes=1GiB"}).Log(),
              HasSubstr("536870912 bytes for a request"));
}

TEST(Flags, TheRequestLimitBoundsInputsAndOutputs) {
  const ServerProcess server({"--backend=cpu", "--max-request-bytes=4096"});
  const Caller caller(server.address());
  const auto relu = [&](size_t size) {
    return caller.Infer(VectorRequest("relu", std::vector<float>(size))).status();
  };
  EXPECT_THAT(relu(1025), Is(kResourceExhausted, "4096"));
  EXPECT_THAT(relu(1'000'000), Is(kResourceExhausted));
  EXPECT_THAT(relu(1024), Is(kOk));

  Request pool = FromText("model_name: 'roi_pool(pooled_h=100, pooled_w=100)'");
  AddInput(pool, "x", {1, 1, 1, 1}, {1});
  AddInput(pool, "rois", {1, 5}, {0, 0, 0, 0, 0});
  EXPECT_THAT(caller.Infer(pool).status(), Is(kResourceExhausted, "4096"));
}

TEST(Listen, OnSeveralAddresses) {
  const ScratchFolder folder;
  const std::string socket = "unix:" + folder.path() + "/socket";
  const ServerProcess server({"--backend=cpu", "--listen=localhost:0", "--listen", socket});
  ExpectServes(server.address());
  ExpectServes(socket);
}

TEST(Listen, APortInUseIsAnError) {
  const ServerProcess first;
  EXPECT_THAT(LogOfRun(1, {"--backend=cpu", "--listen=127.0.0.1:0", "--listen", first.address()}),
              HasSubstr("--listen: cannot listen on " + first.address()));
  EXPECT_THAT(LogOfRun(1, {"--backend=cpu", "--metrics-listen", first.metrics_address()}),
              HasSubstr("--metrics-listen: cannot listen on " + first.metrics_address()));
  ExpectServes(first.address());
}

TEST(Listen, ALiveSocketIsAnErrorAndAStaleOneIsReplaced) {
  const ScratchFolder folder;
  const Words flags = {"--backend=cpu", "--listen=unix:" + folder.path() + "/socket"};
  ServerProcess first(flags);
  EXPECT_THAT(LogOfRun(1, flags), HasSubstr("cannot listen on " + first.address()));
  ExpectServes(first.address());
  first.Stop(SIGKILL);
  ExpectServes(ServerProcess(flags).address());
}

TEST(Listen, BeyondLoopbackTakesInsecure) {
  // The port is held, so the test opens nothing to the network whatever the server decides.
  const ServerProcess holder;
  const std::string everywhere = "0.0.0.0" + holder.address().substr(holder.address().find(':'));
  EXPECT_THAT(LogOfRun(2, {"--backend=cpu", "--listen", everywhere}), HasSubstr("--insecure"));
  EXPECT_THAT(LogOfRun(1, {"--backend=cpu", "--listen", everywhere, "--insecure"}),
              HasSubstr("cannot listen on " + everywhere));
}

TEST(Address, KnowsWhatIsLocal) {
  for (const char* text : {"127.0.0.1:1", "127.9.9.9:0", "localhost:1", "[::1]:1", "unix:a"}) {
    EXPECT_TRUE(Address::Parse(text).value().IsLocal()) << text;
  }
  for (const char* text : {"0.0.0.0:1", "[::]:1", "192.0.2.1:1", "127.0.0.1.example:1"}) {
    EXPECT_FALSE(Address::Parse(text).value().IsLocal()) << text;
  }
  for (const char* text :
       {"", ":1", "a", "a:", "a:65536", "a:-1", "a:1s", "::1:1", "a,b:1", "unix:"}) {
    EXPECT_THAT(Address::Parse(text).status(), Is(kInvalidArgument)) << text;
  }
}

TEST(Devices, TheListAndTheLogSayWhatIsHardware) {
  const std::string opencl = "opencl: [^\n]*\\((hardware GPU|software driver, not a GPU)\\)";
  const std::string list = LogOfRun(0, {"--list-devices"});
  EXPECT_THAT(list, ContainsRegex("cpu: [^\n]*\\(software, on the CPU\\)"));
  EXPECT_THAT(list, ContainsRegex(opencl));
  EXPECT_THAT(ServerProcess({"--backend=cpu,opencl"}).Log(), ContainsRegex("Running on " + opencl));
}

TEST(Devices, AutoNeverRunsASoftwareDriver) {
  const ServerProcess server(Words{});
  EXPECT_THAT(server.Log(), HasSubstr("Running on cpu"));
  EXPECT_THAT(server.Log(), testing::Not(ContainsRegex("Running on [^\n]*software driver")));
}

TEST(Devices, AMissingOrBrokenDriverStopsOnlyAServerThatNamesIt) {
  const ScratchFolder broken;
  const std::string library = broken.path() + "/driver.so";
  broken.Write("driver.so", "not a library");
  broken.Write("driver.icd", library);
  broken.Write("driver.json",
               R"({"file_format_version": "1.0.0", "ICD": {"library_path": ")" + library + "\"}}");
  for (const std::string& folder : {broken.path(), broken.path() + "/missing"}) {
    const Words drivers = {"OCL_ICD_VENDORS=" + folder, "OCL_ICD_FILENAMES=",
                           "__EGL_VENDOR_LIBRARY_FILENAMES=" + folder + "/driver.json"};
    const std::string list = LogOfRun(0, {"--list-devices"}, drivers);
    for (const std::string backend : {"opencl", "gles", "gles-fragment"}) {
      EXPECT_THAT(list, ContainsRegex(backend + ": [^\n]*unusable: [^\n]*(install|write)"));
      EXPECT_THAT(LogOfRun(1, {"--backend=" + backend}, drivers), HasSubstr(backend));
    }
    ExpectServes(ServerProcess({}, drivers).address());
  }
}

TEST(Devices, RequireGpuRefusesTheCpu) {
  EXPECT_THAT(LogOfRun(1, {"--backend=cpu", "--require-gpu"}), HasSubstr("--require-gpu"));
}

TEST(UsableCores, AQuotaOfAnAncestorCounts) {
  const ScratchFolder root;
  root.Write("proc/self/cgroup", "0::/pod/box\n");
  root.Write("sys/fs/cgroup/pod/box/cpu.max", "max 100000\n");
  root.Write("sys/fs/cgroup/pod/cpu.max", "50000 100000\n");
  EXPECT_EQ(UsableCores(root.path()), 1);
}

TEST(UsableMemory, TheTightestCgroupV2LimitCounts) {
  const ScratchFolder root;
  root.Write("proc/self/cgroup", "0::/pod/box\n");
  root.Write("sys/fs/cgroup/pod/box/memory.max", "max\n");
  EXPECT_GT(UsableMemoryBytes(root.path()), 1 << 28);

  root.Write("sys/fs/cgroup/pod/memory.max", "1048576\n");
  EXPECT_EQ(UsableMemoryBytes(root.path()), 1048576);
}

TEST(UsableMemory, CgroupV1LimitsCountInAContainerThatSeesOnlyItsOwn) {
  const ScratchFolder root;
  root.Write("proc/self/cgroup", "4:memory:/docker/a\n3:cpuset:/\n2:cpu,cpuacct:/docker/a\n");
  root.Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "2097152\n");
  EXPECT_EQ(UsableMemoryBytes(root.path()), 2097152);
}

}  // namespace
}  // namespace opserve
