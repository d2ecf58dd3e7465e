# Installs each library that `executables` load, but glibc's. It asks the dynamic loader, because
# CMake 3.25's own search mixes the system's libraries with those on the RPATH.
execute_process(COMMAND ldd ${executables} OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "=> [^\n]*" libraries "${listing}")
list(TRANSFORM libraries REPLACE "^=> | \\(0x.*" "")
list(FILTER libraries EXCLUDE REGEX "/lib(c|dl|m|pthread|resolv|rt)\\.so")
file(INSTALL ${libraries} DESTINATION ${CMAKE_INSTALL_PREFIX}/lib/opserve FOLLOW_SYMLINK_CHAIN)
