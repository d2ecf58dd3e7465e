opserve_add_test(unit_test
  SOURCES batcher_test.cc chain_test.cc devices_test.cc engine_test.cc fake_device.cc gpu_test.cc
          memory_test.cc model_test.cc pieces_test.cc placement_test.cc recipe_test.cc
          recovery_test.cc testing.cc
  LIBRARIES opserve_engine)

# Optimizing the tests would take far longer than running them.
target_compile_options(unit_test PRIVATE -O0)
