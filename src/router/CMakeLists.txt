find_package(PkgConfig REQUIRED)
pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET hiredis)

ballast_layer(router USES ballast_catalog ballast_shard ballast_load)
target_link_libraries(ballast_router PRIVATE PkgConfig::hiredis OpenSSL::Crypto)
