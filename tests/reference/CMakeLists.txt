# What each operator should give. It shares no code or header with the product.
add_library(opserve_reference STATIC activations.cc bilinear.cc chain.cc encoding.cc evaluate.cc
                                     detection.cc roi_pool.cc selection.cc softmax.cc)

# Bin edges and sample positions depend on each float32 operation being rounded by itself.
target_compile_options(opserve_reference PRIVATE -ffp-contract=off)
