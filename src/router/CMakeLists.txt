find_package(PkgConfig REQUIRED)
pkg_check_modules(stores REQUIRED IMPORTED_TARGET hiredis cpp-httplib)

ballast_layer(router ALONE c_interface.cc USES ballast_catalog ballast_shard ballast_load)
target_link_libraries(ballast_router PRIVATE PkgConfig::stores OpenSSL::Crypto)

# libballast.so, which shows nothing but the C interface.
add_library(libballast SHARED c_interface.cc)
target_link_libraries(libballast PRIVATE ballast_router INTERFACE PostgreSQL::PostgreSQL)
target_link_options(libballast PRIVATE LINKER:--as-needed
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(libballast PROPERTIES OUTPUT_NAME ballast PUBLIC_HEADER ballast.h SOVERSION 0
                      EXPORT_NAME router LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS libballast EXPORT ballast-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

find_package(benchmark QUIET)
if(benchmark_FOUND)
  add_executable(lookup_bench EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/lookup.cc)
  target_link_libraries(lookup_bench PRIVATE ballast_router benchmark::benchmark_main)
endif()
