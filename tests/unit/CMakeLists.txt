find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

# tests/unit/LAYER/*.cc becomes the program LAYER_tests.
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
foreach(layer IN LISTS entries)
  file(GLOB sources CONFIGURE_DEPENDS ${layer}/*.cc)
  if(sources)
    add_executable(${layer}_tests)
    ballast_sources(${layer}_tests FOLDER ${layer})
    target_link_libraries(${layer}_tests PRIVATE ballast_${layer} GTest::gtest_main rapidcheck)
    # Optimising test code costs more build time than it saves.
    target_compile_options(${layer}_tests PRIVATE -O0)
    add_test(NAME ${layer} COMMAND ${layer}_tests)
    set_tests_properties(${layer} PROPERTIES ENVIRONMENT RC_PARAMS=seed=1)
  endif()
endforeach()

add_executable(key_positions key_positions.cc)
target_link_libraries(key_positions PRIVATE ballast_core)
target_compile_options(key_positions PRIVATE -O0)

add_executable(next_release next_release.cc)
target_link_libraries(next_release PRIVATE ballast_cli)
