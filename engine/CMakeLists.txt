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
  backends/thread_pool.cc)
target_link_libraries(opserve_engine PUBLIC
  opserve_kernels absl::statusor absl::strings fmt::fmt Threads::Threads)
