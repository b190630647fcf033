find_package(CLI11 REQUIRED)

# An object library, since nothing refers to a command but its own registration.
file(GLOB lower RELATIVE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/src/*/CMakeLists.txt)
list(TRANSFORM lower REPLACE "(.*)/CMakeLists.txt" "ballast_\\1")
list(REMOVE_ITEM lower ballast_cli)
ballast_layer(cli OBJECT USES ${lower} CLI11::CLI11)
target_compile_definitions(ballast_cli PRIVATE BALLAST_VERSION="${PROJECT_VERSION}")
# Commands only parse and print, so optimising them further buys nothing but build time.
target_compile_options(ballast_cli PRIVATE -O1)

add_executable(ballast)
target_link_libraries(ballast PRIVATE ballast_cli)
install(TARGETS ballast)
