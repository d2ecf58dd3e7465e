#include "kernels/gpu/program.h"

#include <fmt/format.h>

#include <array>
#include <span>
#include <string_view>

#include "kernels/gpu/embedded.h"

namespace opserve::kernels::gpu {
namespace {

struct KernelFiles {
  std::string_view name;
  std::string_view record;
  std::string_view arithmetic;  // Goes before `body`, if there is any.
  std::string_view body;
};

// In the order of Kernel.
constexpr std::array<KernelFiles, 7> kKernels = {{
    {"elementwise", "ElementwiseRecord", "", "elementwise.inc"},
    {"lookup", "ElementwiseRecord", "", "lookup.inc"},
    {"softmax", "SoftmaxRecord", "softmax_float.inc", "softmax.inc"},
    {"log_softmax", "SoftmaxRecord", "softmax_float.inc", "softmax.inc"},
    {"fixed-point softmax", "SoftmaxRecord", "softmax_fixed.inc", "softmax.inc"},
    {"roi_tiles", "RoiRecord", "ranks.inc", "roi_tiles.inc"},
    {"roi_pool", "RoiRecord", "ranks.inc", "roi_pool.inc"},
}};

struct LanguageFiles {
  std::string_view version;
  std::string_view dialect;
  std::string_view memory;
};

// In the order of Language.
constexpr std::array<LanguageFiles, 3> kLanguages = {{
    {"", "dialect.cl", "memory.cl"},
    {"#version 310 es\n", "dialect.glsl", "memory.glsl"},
    {"#version 300 es\n", "dialect.glsl", "textures.glsl"},
}};

const KernelFiles& FilesOf(Kernel kernel) { return kKernels[static_cast<size_t>(kernel)]; }

std::string Defines(const Program& program, int group_size) {
  std::string text;
  const auto define = [&](std::string_view name, const auto& value) {
    text += fmt::format("#define {} {}\n", name, value);
  };
  const auto code = [](DataType type) { return static_cast<int>(type); };
  const auto vector = [](size_t words) {
    return words == 1 ? "uint" : fmt::format("uint{}", words);
  };
  define("kFp32", code(DataType::kFp32));
  define("kFp16", code(DataType::kFp16));
  define("kBf16", code(DataType::kBf16));
  define("kUint8", code(DataType::kUint8));
  define("kInt8", code(DataType::kInt8));

  // A vector is a quad, except in a lookup, where it is 16 bytes of y.
  const size_t elements = program.kernel == Kernel::kLookup ? 16 / SizeOf(program.y) : 4;
  for (const auto& [tensor, type] : {std::pair{"X", program.x}, std::pair{"Y", program.y}}) {
    const size_t words = elements * SizeOf(type) / 4;
    define(fmt::format("{}_TYPE", tensor), code(type));
    define(fmt::format("{}_BITS", tensor), 8 * SizeOf(type));
    define(fmt::format("{}_WORDS", tensor), words);
    define(fmt::format("{}Vector", tensor), vector(words));
  }

  define("GROUP_SIZE", group_size);
  define("Record", FilesOf(program.kernel).record);
  define("IS_LOOKUP", program.kernel == Kernel::kLookup ? 1 : 0);
  define("IS_LOG", program.kernel == Kernel::kLogSoftmax ? 1 : 0);
  define("COLUMNS", program.columns ? 1 : 0);
  define("PASS", int{program.pass});
  return text;
}

// A function for each step, and Activate, which runs them with the attributes at `table`.
std::string ActivateFunction(std::span<const Activation* const> steps) {
  std::string functions;
  std::string calls;
  for (size_t step = 0; step < steps.size(); ++step) {
    std::string parameters;
    std::string arguments;
    size_t word = step * ActivationStep::kMaxAttributes;
    for (const ActivationAttribute& attribute : steps[step]->attributes) {
      parameters += fmt::format(", Real {}", attribute.name);
      arguments += fmt::format(", AsFloat(InputWord(memory, table + {}))", word++);
    }
    functions +=
        fmt::format("FUNCTION Real Step{}(Real x{}) {}\n", step, parameters, steps[step]->formula);
    calls += fmt::format("  x = KeepNan(x, Step{}(x{}));\n", step, arguments);
  }
  return fmt::format(
      "{}FUNCTION Real Activate(Memory memory, int table, Real x) {{\n{}  return x;\n}}\n",
      functions, calls);
}

}  // namespace

std::string Program::Name() const {
  std::string name(activations.empty() ? FilesOf(kernel).name : "");
  for (const Activation* step : activations)
    name.append(name.empty() ? "" : "|").append(step->name);
  return fmt::format("{} ({} to {})", name, NameOf(x), NameOf(y));
}

std::string Program::Source(Language language, int group_size) const {
  const LanguageFiles& prelude = kLanguages[static_cast<size_t>(language)];
  std::string text = std::string(prelude.version) + Defines(*this, group_size);
  const auto append = [&](std::initializer_list<std::string_view> files) {
    for (const std::string_view file : files) text += file.empty() ? "" : Embedded(file);
  };
  append({prelude.dialect, "records.inc", "packing.inc", prelude.memory, "functions.inc",
          "codec.inc", "hooks.inc"});
  text += ActivateFunction(activations);
  if (language == Language::kGlslFragment) {
    append({"fragment.glsl"});
  } else {
    append({"vectors.inc", FilesOf(kernel).arithmetic, FilesOf(kernel).body, "launch.inc"});
  }
  return text;
}

}  // namespace opserve::kernels::gpu
