find_package(PkgConfig REQUIRED)
pkg_check_modules(web_libraries REQUIRED IMPORTED_TARGET cpp-httplib prometheus-cpp-core)
find_program(ESBUILD esbuild REQUIRED)
find_file(CHART_JS chart.mjs PATHS /usr/share/javascript/chart.js REQUIRED)

# Bundling takes milliseconds, so it is done while configuring, where files are embedded.
file(GLOB scripts CONFIGURE_DEPENDS ui/*.ts)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${scripts})
execute_process(
  COMMAND ${ESBUILD} ${CMAKE_CURRENT_SOURCE_DIR}/ui/app.ts --bundle --minify --log-level=error
          --alias:chart.js=${CHART_JS} --outfile=${CMAKE_CURRENT_BINARY_DIR}/app.js
  COMMAND_ERROR_IS_FATAL ANY)

ballast_layer(web USES ballast_control)
target_link_libraries(ballast_web PRIVATE PkgConfig::web_libraries OpenSSL::Crypto)
# It answers a few requests a second, so optimising it further buys nothing but build time.
target_compile_options(ballast_web PRIVATE -O1)
ballast_embed(web index.html ui/index.html)
ballast_embed(web style.css ui/style.css)
ballast_embed(web app.js ${CMAKE_CURRENT_BINARY_DIR}/app.js)
