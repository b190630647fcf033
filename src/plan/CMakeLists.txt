find_library(CSV_LIBRARY csv REQUIRED)
ballast_layer(plan USES ballast_core)
target_link_libraries(ballast_plan PRIVATE ${CSV_LIBRARY})
