cmake_minimum_required(VERSION 3.25)
project(ballast VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
# GCC 12 reports false overlaps inside std::string, hence -Wno-restrict.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-restrict
                    -fno-semantic-interposition)

set(BALLAST_SANITIZE "" CACHE STRING "The value of -fsanitize, if any")
if(BALLAST_SANITIZE)
  add_compile_options(-fsanitize=${BALLAST_SANITIZE} -fno-sanitize-recover=all -g1)
  add_link_options(-fsanitize=${BALLAST_SANITIZE})
endif()

find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(PostgreSQL REQUIRED)
find_package(Threads REQUIRED)

include(GNUInstallDirs)
include(cmake/layers.cmake)

# Each folder of src/ is one layer, and its CMakeLists.txt names the layers below it.
file(GLOB layers CONFIGURE_DEPENDS src/*/CMakeLists.txt)
foreach(layer IN LISTS layers)
  get_filename_component(folder ${layer} DIRECTORY)
  add_subdirectory(${folder})
endforeach()

include(cmake/package.cmake)

include(CTest)
if(BUILD_TESTING)
  add_subdirectory(tests/unit)
endif()
