ballast_layer(demo USES ballast_pg)
target_compile_options(ballast_demo PRIVATE -O1)
