# find_package(ballast) defines the target ballast::router.
include(CMakeFindDependencyMacro)
find_dependency(PostgreSQL)
include(${CMAKE_CURRENT_LIST_DIR}/ballast-targets.cmake)
