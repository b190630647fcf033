find_package(spdlog REQUIRED)
ballast_layer(os USES ballast_core Threads::Threads)
target_link_libraries(ballast_os PRIVATE spdlog::spdlog)
