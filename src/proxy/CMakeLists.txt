find_library(pg_query_library libpg_query.a REQUIRED)
find_library(uring_library uring REQUIRED)

ballast_layer(proxy USES ballast_router OpenSSL::SSL)
target_link_libraries(ballast_proxy PRIVATE ${pg_query_library} ${uring_library})
