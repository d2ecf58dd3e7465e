find_package(OpenCL REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(GLES REQUIRED IMPORTED_TARGET egl glesv2)

add_library(opserve_engine STATIC
  attribute.cc
  backend_kind.cc
  batcher.cc
  binding.cc
  block_pool.cc
  boxes.cc
  budget.cc
  calibration.cc
  catalogue.cc
  chain.cc
  device_probe.cc
  devices.cc
  encodings.cc
  engine.cc
  host_block.cc
  job.cc
  model.cc
  resources.cc
  spelling.cc
  stage_list.cc
  station.cc
  status.cc
  tensor.cc
  worker.cc
  backends/cpu_backend.cc
  backends/device_names.cc
  backends/egl_context.cc
  backends/gl_objects.cc
  backends/gles_compute.cc
  backends/gles_devices.cc
  backends/gles_fragment.cc
  backends/gles_gpu.cc
  backends/gpu.cc
  backends/opencl_devices.cc
  backends/opencl_gpu.cc
  backends/opencl_memory.cc
  backends/pieces.cc
  backends/program_cache.cc
  backends/round.cc
  backends/thread_pool.cc
  backends/trip.cc)
target_link_libraries(opserve_engine PUBLIC
  opserve_kernels absl::statusor absl::strings fmt::fmt Threads::Threads)
target_link_libraries(opserve_engine PRIVATE absl::flat_hash_map OpenCL::OpenCL PkgConfig::GLES)
