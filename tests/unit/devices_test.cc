// Finding, naming and choosing devices.
#include "engine/devices.h"

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "engine/backends/device_names.h"
#include "engine/device_probe.h"
#include "tests/unit/testing.h"

namespace opserve {
namespace {

using enum BackendKind;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

const Device kCpuDevice = {.backend = kCpu, .name = "avx2"};

Device Card(BackendKind backend, std::string name, std::string vendor,
            std::string driver = "the vendor's") {
  return {backend, std::move(name), true, std::move(vendor), std::move(driver)};
}

Device Software(BackendKind backend, std::string name) { return {backend, std::move(name)}; }

Device Broken(Device device) {
  device.problem = "update the driver";
  return device;
}

// "opencl H100", then ": " and the problem if there is one.
std::vector<std::string> Describe(const std::vector<Device>& devices) {
  std::vector<std::string> lines;
  lines.reserve(devices.size());
  for (const Device& device : devices) {
    lines.push_back(std::string(NameOf(device.backend)) + " " + device.name +
                    (device.problem.empty() ? "" : ": " + device.problem));
  }
  return lines;
}

// The GPUs that `auto` runs beside the CPU.
std::vector<std::string> Automatic(std::vector<Device> gpus) {
  gpus.insert(gpus.begin(), kCpuDevice);
  const std::vector<std::string> chosen = Describe(ChooseAutomatically(gpus));
  EXPECT_EQ(chosen.at(0), "cpu avx2");
  return {chosen.begin() + 1, chosen.end()};
}

std::vector<std::string> Named(const std::vector<Device>& found) {
  return Describe(Must(ChooseForBackend(found)));
}

TEST(ChooseAutomatically, UsesACardOnceThroughItsFastestApi) {
  EXPECT_THAT(Automatic({Card(kOpenCl, "H100", "nvidia"), Card(kGles, "H100/PCIe", "nvidia"),
                         Card(kGlesFragment, "H100/PCIe", "nvidia")}),
              ElementsAre("opencl H100"));
  EXPECT_THAT(Automatic({Card(kOpenCl, "gfx1030", "amd", "ROCm"),
                         Card(kOpenCl, "Radeon RX 6800", "amd", "rusticl")}),
              ElementsAre("opencl gfx1030"));
}

TEST(ChooseAutomatically, ACardOfUnknownMakeIsStillUsedOnce) {
  EXPECT_THAT(Automatic({Card(kOpenCl, "G1", ""), Card(kGles, "Mali", "arm")}),
              ElementsAre("opencl G1"));
  EXPECT_THAT(Automatic({Card(kOpenCl, "Mali", "arm"), Card(kGles, "G1", "")}),
              ElementsAre("opencl Mali"));
}

TEST(ChooseAutomatically, UsesEveryCard) {
  EXPECT_THAT(Automatic({Card(kOpenCl, "H100", "nvidia"), Card(kOpenCl, "H100", "nvidia"),
                         Card(kGles, "H100", "nvidia"), Card(kGles, "H100", "nvidia"),
                         Card(kGles, "UHD 630", "intel", "Mesa"),
                         Card(kGlesFragment, "UHD 630", "intel", "Mesa")}),
              ElementsAre("opencl H100", "opencl H100", "gles UHD 630"));
}

TEST(ChooseAutomatically, FallsBackToAnApiThatWorks) {
  EXPECT_THAT(Automatic({Broken(Card(kOpenCl, "Mali", "arm")), Broken(Card(kGles, "Mali", "arm")),
                         Card(kGlesFragment, "Mali", "arm")}),
              ElementsAre("gles-fragment Mali"));
}

TEST(ChooseAutomatically, NeverUsesASoftwareDriver) {
  EXPECT_THAT(Automatic({Software(kOpenCl, "PoCL"), Software(kGles, "llvmpipe")}), ElementsAre());
  EXPECT_THAT(Automatic({Software(kOpenCl, "PoCL"), Card(kGles, "Mali", "arm")}),
              ElementsAre("gles Mali"));
}

TEST(ChooseForBackend, TakesAllTheHardwareElseOneOtherDevice) {
  EXPECT_THAT(Named({Software(kOpenCl, "PoCL"), Card(kOpenCl, "H100", "nvidia"),
                     Card(kOpenCl, "Arc", "intel", "NEO")}),
              ElementsAre("opencl H100", "opencl Arc"));
  EXPECT_THAT(Named({Broken(Card(kGles, "Mali", "arm")), Software(kGles, "llvmpipe"),
                     Software(kGles, "softpipe")}),
              ElementsAre("gles llvmpipe"));
  EXPECT_THAT(Named({kCpuDevice}), ElementsAre("cpu avx2"));
}

TEST(ChooseForBackend, SaysWhyTheBackEndCannotStart) {
  EXPECT_THAT(ChooseForBackend(std::array{Broken(Card(kGles, "Mali", "arm"))}).status(),
              Fails(absl::StatusCode::kUnavailable, {"gles", "update the driver"}));
}

TEST(ChooseDevices, ABackEndThatIsNamedTwiceRunsOnce) {
  EXPECT_THAT(Describe(Must(ChooseDevices(std::array{kCpu, kCpu}))),
              ElementsAre(StartsWith("cpu")));
}

TEST(DeviceNames, HasWordMatchesWholeWords) {
  for (const char* word : {"GL_a", "GL_ab", "GL_c"}) EXPECT_TRUE(HasWord("GL_a GL_ab GL_c", word));
  for (const char* word : {"GL_", "ab", "GL_abc"}) EXPECT_FALSE(HasWord("GL_a GL_ab GL_c", word));
}

TEST(DeviceNames, EveryApisSpellingGivesOneVendor) {
  for (const auto& [description, vendor] :
       {std::pair{"NVIDIA H100 80GB HBM3/PCIe/SSE2", "nvidia"},
        {"NV134 nouveau", "nvidia"},
        {"gfx1030 Advanced Micro Devices, Inc.", "amd"},
        {"Radeon RX 580 Series (polaris10, LLVM 15.0.6)", "amd"},
        {"Mesa Intel(R) UHD Graphics 630 (CFL GT2)", "intel"},
        {"Mali-G610 r0p0 ARM", "arm"},
        {"QUALCOMM Adreno(TM)", "qualcomm"},
        {"FD630 freedreno", "qualcomm"},
        {"Intelligent Camden", ""},
        {"", ""}}) {
    EXPECT_EQ(VendorIn(description), vendor) << description;
  }
}

TEST(DeviceNames, KnowsSoftwareRenderers) {
  for (const char* name : {"llvmpipe (LLVM 15.0.6, 256 bits)", "softpipe", "Google SwiftShader",
                           "zink Vulkan 1.3(llvmpipe (LLVM 17.0.6, 256 bits))"}) {
    EXPECT_TRUE(IsSoftwareRenderer(name)) << name;
  }
  for (const char* name : {"Radeon RX 580 Series (polaris10, LLVM 15.0.6)", "Mali-G610"}) {
    EXPECT_FALSE(IsSoftwareRenderer(name)) << name;
  }
}

// The probe forks. GoogleTest runs suites named *DeathTest first, before any test starts a thread.

constexpr std::array kGpuBackends = {kOpenCl, kGles, kGlesFragment};

// A finder that calls `fault` for OpenCL, and finds one card for the other back ends.
DeviceFinder FaultyOpenCl(void (*fault)()) {
  return [fault](BackendKind backend) {
    if (backend == kOpenCl) fault();
    return std::vector{Card(backend, "Mali", "arm")};
  };
}

auto OnlyOpenClHas(const std::string& problem) {
  return ElementsAre(testing::AllOf(StartsWith("opencl"), HasSubstr(problem)), "gles Mali",
                     "gles-fragment Mali");
}

TEST(DeviceProbeDeathTest, ReportsEveryFieldAndLoadsNothingHere) {
  int calls = 0;
  const std::vector<Device> found =
      FindInChildProcesses(std::array{kGles, kOpenCl}, [&](BackendKind backend) {
        ++calls;
        return std::vector{Card(backend, std::string("Mali\nG610\0", 10), "arm", "Panfrost"),
                           Broken(Software(backend, "soft"))};
      });
  EXPECT_EQ(calls, 0);
  ASSERT_THAT(Describe(found), ElementsAre("gles Mali\nG610", "gles soft: update the driver",
                                           "opencl Mali\nG610", "opencl soft: update the driver"));
  EXPECT_TRUE(found[0].hardware);
  EXPECT_EQ(found[0].vendor, "arm");
  EXPECT_EQ(found[0].driver, "Panfrost");
  EXPECT_FALSE(found[1].hardware);
}

TEST(DeviceProbeDeathTest, ADriverThatDiesHarmsNoOther) {
  for (void (*fault)() :
       {+[] { raise(SIGKILL); }, +[] { _exit(0); }, +[] { throw std::runtime_error("driver"); }}) {
    EXPECT_THAT(Describe(FindInChildProcesses(kGpuBackends, FaultyOpenCl(fault))),
                OnlyOpenClHas("crashed"));
  }
}

TEST(DeviceProbeDeathTest, ADriverThatHangsHarmsNoOther) {
  const DeviceFinder find = FaultyOpenCl([] { sleep(60); });
  EXPECT_THAT(Describe(FindInChildProcesses(kGpuBackends, find, std::chrono::seconds(2))),
              OnlyOpenClHas("hung"));
  EXPECT_EQ(waitpid(-1, nullptr, WNOHANG), -1) << "a child was left";
}

TEST(DeviceProbeDeathTest, OpeningFindsTheSameDeviceAgainOrFails) {
  std::vector<Device> offered = {Card(kGles, "first", "arm"), Card(kGles, "second", "arm")};
  for (Device& device : offered) {
    device.open = [name = device.name] { return absl::AbortedError("opened " + name); };
  }
  const Device second =
      FindInChildProcesses(std::array{kGles}, [&](BackendKind) { return offered; }).at(1);
  EXPECT_EQ(second.open().status(), absl::AbortedError("opened second"));

  const auto gone = Fails(absl::StatusCode::kUnavailable, {"no longer"});
  offered[1] = Broken(offered[1]);
  EXPECT_THAT(second.open().status(), gone);
  offered[1] = offered[0];
  EXPECT_THAT(second.open().status(), gone);
  offered.pop_back();
  EXPECT_THAT(second.open().status(), gone);
}

TEST(KeepGpus, ChoosesByNumberOrByNameAndKeepsTheCpu) {
  const std::vector<Device> all = {
      {.name = "AVX2"},
      {.backend = BackendKind::kOpenCl, .name = "GeForce RTX 4090", .hardware = true, .number = 0},
      {.backend = BackendKind::kOpenCl, .name = "NVIDIA H100", .hardware = true, .number = 1}};
  const auto kept = [&](const std::vector<std::string>& words) {
    std::string names;
    for (const Device& device : Must(KeepGpus(all, words))) names += device.name.front();
    return names;
  };
  EXPECT_EQ(kept({}), "AGN");
  EXPECT_EQ(kept({"0"}), "AG");
  EXPECT_EQ(kept({"h100"}), "AN");
  EXPECT_EQ(kept({"4090", "1"}), "AGN");
  EXPECT_THAT(KeepGpus(all, std::vector<std::string>{"2"}).status(), IsInvalid("--gpus", "'2'"));
}

}  // namespace
}  // namespace opserve
