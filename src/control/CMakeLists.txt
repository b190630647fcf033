find_package(tomlplusplus REQUIRED)
ballast_layer(control USES ballast_move ballast_plan ballast_load)
target_link_libraries(ballast_control PRIVATE tomlplusplus::tomlplusplus)
# Nothing here runs once a row, so optimising it further buys nothing but build time.
target_compile_options(ballast_control PRIVATE -O1)
