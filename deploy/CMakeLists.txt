# The component `programs`: all that it takes to serve, and to run the example.
set(data_dir ${CMAKE_INSTALL_DATADIR}/opserve)
install(TARGETS opserve opserve-resnet-example COMPONENT programs)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/client/examples/resnet DESTINATION ${data_dir}
        COMPONENT programs PATTERN *.cc EXCLUDE PATTERN *.py EXCLUDE)

if(NOT OPSERVE_BUNDLE)
  install(TARGETS opserved COMPONENT programs)
  return()
endif()

# A bundle can be moved, and has every library but glibc. The launcher knows this layout.
set(programs opserved opserve opserve-resnet-example)
set_target_properties(${programs} PROPERTIES INSTALL_RPATH $ORIGIN/../lib/opserve)
foreach(program IN LISTS programs)
  # Unlike a RUNPATH, an RPATH also serves the libraries' own dependencies.
  target_link_options(${program} PRIVATE LINKER:--disable-new-dtags,-z,relro,-z,now)
  install(CODE "list(APPEND executables \"$<TARGET_FILE:${program}>\")" COMPONENT programs)
endforeach()
install(TARGETS opserved DESTINATION libexec COMPONENT programs)
install(SCRIPT bundle/libraries.cmake COMPONENT programs)
install(PROGRAMS bundle/opserved TYPE BIN COMPONENT programs)
install(FILES bundle/nvidia.icd bundle/10_nvidia.json DESTINATION share/opserve/drivers
        COMPONENT programs)
