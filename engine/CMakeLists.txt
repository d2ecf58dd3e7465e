find_package(OpenCL REQUIRED)

add_library(opserve_engine STATIC
  attribute.cc
  backend_kind.cc
  batcher.cc
  boxes.cc
  catalogue.cc
  chain.cc
  devices.cc
  encodings.cc
  engine.cc
  job.cc
  model.cc
  spelling.cc
  status.cc
  tensor.cc
  usable_cores.cc
  backends/cpu_backend.cc
  backends/gpu.cc
  backends/opencl_devices.cc
  backends/opencl_gpu.cc
  backends/pieces.cc
  backends/round.cc
  backends/thread_pool.cc)
target_link_libraries(opserve_engine PUBLIC
  opserve_kernels absl::statusor absl::strings fmt::fmt Threads::Threads)
target_link_libraries(opserve_engine PRIVATE absl::flat_hash_map OpenCL::OpenCL)
