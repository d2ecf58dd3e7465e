find_package(hwy REQUIRED)
find_path(GEMMLOWP_INCLUDE_DIR gemmlowp/fixedpoint/fixedpoint.h REQUIRED)

file(GLOB shader_sources CONFIGURE_DEPENDS gpu/src/* math/*)
add_custom_command(
  OUTPUT embedded.cc
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=embedded.cc "-DFILES=${shader_sources}"
          -P ${CMAKE_CURRENT_SOURCE_DIR}/gpu/embed.cmake
  DEPENDS ${shader_sources} gpu/embed.cmake
  VERBATIM)

add_library(opserve_kernels STATIC
  activations.cc
  roi_bins.cc
  stage.cc
  tables.cc
  cpu/baseline.cc
  cpu/convert.cc
  cpu/elementwise.cc
  cpu/fixed_point_softmax.cc
  cpu/lookup.cc
  cpu/pooling.cc
  cpu/resize.cc
  cpu/run.cc
  cpu/selection.cc
  cpu/softmax.cc
  cpu/suppression.cc
  gpu/line_recipes.cc
  gpu/program.cc
  gpu/recipe.cc
  gpu/region_recipes.cc
  gpu/teams.cc
  embedded.cc)
target_include_directories(opserve_kernels SYSTEM PRIVATE ${GEMMLOWP_INCLUDE_DIR})
target_link_libraries(opserve_kernels PUBLIC opserve_data_type hwy::hwy absl::inlined_vector
                                             absl::strings fmt::fmt)

# Real wraps a vector in a struct, which the scalable vectors of SVE and RVV do not allow. SSSE3
# lacks rounding instructions. AVX3_DL permutes bytes across a whole vector.
target_compile_definitions(opserve_kernels PUBLIC HWY_WANT_AVX3_DL
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")

# Formulas are written with * and +, and rely on the compiler to fuse them. Nothing reads
# floating-point exceptions or errno, and saying so lets the codec's loops vectorize.
target_compile_options(opserve_kernels PRIVATE -ffp-contract=fast -fno-trapping-math -fno-math-errno)

# These round every operation, to get the bins and overlaps that torchvision gets, and the same
# tables on every machine.
set_source_files_properties(roi_bins.cc cpu/baseline.cc cpu/suppression.cc
  PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
