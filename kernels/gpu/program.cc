#include "kernels/gpu/program.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "kernels/gpu/embedded.h"

namespace opserve::kernels::gpu {
namespace {

struct KernelFiles {
  std::string_view name;
  std::string_view record;
  std::string_view files;  // Those that it needs, then its own.
};

// In the order of Kernel.
constexpr auto kKernels = std::to_array<KernelFiles>({
    {"", "ElementwiseRecord", "elementwise"},
    {"lookup", "ElementwiseRecord", "lookup"},
    {"softmax", "LineRecord", "softmax_float lines short_rows softmax"},
    {"log_softmax", "LineRecord", "softmax_float lines short_rows softmax"},
    {"fixed-point softmax", "LineRecord", "softmax_fixed lines short_rows softmax"},
    {"lone softmax", "LineRecord", "softmax_float entries lines ranked softmax_lone"},
    {"transpose", "LineRecord", "lines transpose"},
    {"select best", "LineRecord", "softmax_float entries lines ranked chosen select_best"},
    {"select few", "LineRecord", "softmax_float entries sorter lines ranked chosen select_few"},
    {"select many", "LineRecord", "softmax_float entries sorter lines ranked chosen select_many"},
    {"merge", "MergeRecord", "entries merge"},
    {"select merged", "LineRecord", "softmax_float entries chosen select_merged"},
    {"rank tiles", "RoiRecord", "bin_maximum roi_cells roi_tiles"},
    {"roi_pool", "RoiRecord", "bin_ranges bin_maximum roi_cells roi_bins"},
    {"float tiles", "RoiRecord", "bin_ranges bin_average roi_cells roi_tiles"},
    {"roi_align", "RoiRecord", "bin_ranges bin_average roi_cells roi_bins"},
    {"resize", "RoiRecord", "bin_ranges bands resize"},
    {"resize|argmax", "RoiRecord", "bin_ranges bands entries sorter resize_argmax"},
    {"candidates", "SuppressionRecord", "entries sorter panels candidates"},
    {"rivals", "SuppressionRecord", "panels rivals"},
    {"settle", "SuppressionRecord", "panels settle"},
});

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

std::string Defines(const Program& program) {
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

  define("GROUP_SIZE", program.group_size);
  define("Record", FilesOf(program.kernel).record);
  define("IS_LOOKUP", program.kernel == Kernel::kLookup ? 1 : 0);
  using enum Selection::Values;
  define("IS_LOG", program.kernel == Kernel::kLogSoftmax || program.values == kLogSoftmax ? 1 : 0);
  define("HAS_VALUES", program.values != kNone ? 1 : 0);
  define("NORMALIZES", program.values == kSoftmax || program.values == kLogSoftmax ? 1 : 0);
  define("INDEX_BITS", int{program.index_bits});
  define("INDEX_STORE_BITS", program.index_bits == 8 ? 8 : 32);
  define("LAYOUT", int{program.layout});
  define("LANE_QUADS", int{program.lane_quads});
  define("FILL", int{program.fill});
  define("TILED", program.tiled ? 1 : 0);
  define("SHARES_BINS", program.shares_bins ? 1 : 0);
  define("RANKS_CODES", program.ranks_codes ? 1 : 0);
  define("BAND_ROWS", int{program.band_rows});
  define("PASS", int{program.pass});
  return text;
}

// A function for each step, and one called `name` that runs them all with the attributes at
// `table`.
std::string HookFunction(std::string_view name, std::span<const Activation* const> steps,
                         bool may_get_nan) {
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
    functions += fmt::format("FUNCTION Real {}{}(Real x{}) {}\n", name, step, parameters,
                             steps[step]->formula);
    const std::string call = fmt::format("{}{}(x{})", name, step, arguments);
    calls += may_get_nan || step > 0 ? fmt::format("  x = KeepNan(x, {});\n", call)
                                     : fmt::format("  x = {};\n", call);
  }
  return fmt::format("{}FUNCTION Real {}(Memory memory, int table, Real x) {{\n{}  return x;\n}}\n",
                     functions, name, calls);
}

}  // namespace

std::string Program::Name() const {
  std::vector<std::string_view> steps;
  for (const Activation* step : before) steps.push_back(step->name);
  if (kernel != Kernel::kElementwise) steps.push_back(FilesOf(kernel).name);
  for (const Activation* step : after) steps.push_back(step->name);
  return fmt::format("{} ({} to {})", fmt::join(steps, "|"), NameOf(x), NameOf(y));
}

std::string Program::Source(Language language) const {
  const LanguageFiles& prelude = kLanguages[static_cast<size_t>(language)];
  std::string text = std::string(prelude.version) + Defines(*this);
  const auto append = [&](std::initializer_list<std::string_view> files) {
    for (const std::string_view file : files) text += Embedded(file);
  };
  append({prelude.dialect, "records.inc", "packing.inc", prelude.memory, "functions.inc",
          "codec.inc", "ranks.inc"});
  text += HookFunction("Before", before, IsFloat(x)) + HookFunction("After", after, true);
  append({"hooks.inc"});
  if (language == Language::kGlslFragment) {
    append({"fragment.glsl"});
  } else {
    append({"vectors.inc"});
    for (const auto file : absl::StrSplit(std::string(FilesOf(kernel).files), ' ')) {
      append({std::string(file) + ".inc"});
    }
    append({"launch.inc"});
  }
  return text;
}

}  // namespace opserve::kernels::gpu
