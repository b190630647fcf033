# ballast_layer(NAME [OBJECT] USES libraries...) builds every source below the current folder as
# the library ballast_NAME.
function(ballast_layer name)
  cmake_parse_arguments(layer "OBJECT" "" "USES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  if(layer_OBJECT)
    add_library(ballast_${name} OBJECT ${sources})
  else()
    add_library(ballast_${name} STATIC ${sources})
  endif()
  target_include_directories(ballast_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(ballast_${name} PUBLIC ${layer_USES})
endfunction()

# ballast_embed(NAME OUTPUT [EACH] patterns...) lets the layer's sources write
# #include "embedded/OUTPUT.inc", which expands to the matching files, in order of name, as one
# string literal. With EACH it is one literal a file, each followed by a comma.
function(ballast_embed name output)
  cmake_parse_arguments(embed "EACH" "" "" ${ARGN})
  file(GLOB files CONFIGURE_DEPENDS ${embed_UNPARSED_ARGUMENTS})
  set(content "")
  foreach(file IN LISTS files)
    file(READ ${file} text)
    string(APPEND content "R\"embedded(${text})embedded\"")
    if(embed_EACH)
      string(APPEND content ",")
    endif()
    string(APPEND content "\n")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  endforeach()
  file(CONFIGURE OUTPUT embedded/${output}.inc CONTENT "@content@" @ONLY)
  target_include_directories(ballast_${name} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endfunction()
