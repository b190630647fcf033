string(COMPARE EQUAL "${CMAKE_BUILD_TYPE}" Release is_release)
option(BALLAST_UNITY "Compile each folder as one unit, which makes a whole build faster" ${is_release})

# ballast_sources(TARGET [FOLDER folder] [ALONE files...]) gives TARGET every source below the current folder, or
# below FOLDER. Under BALLAST_UNITY, only the files named ALONE are compiled by themselves.
function(ballast_sources target)
  cmake_parse_arguments(given "" "FOLDER" "ALONE" ${ARGN})
  cmake_path(APPEND pattern ${given_FOLDER} *.cc)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${pattern})
  if(NOT BALLAST_UNITY)
    target_sources(${target} PRIVATE ${sources})
    return()
  endif()
  foreach(source IN LISTS sources)
    cmake_path(GET source FILENAME file)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME unit)
    if(file IN_LIST given_ALONE)
      cmake_path(GET source STEM unit)
    endif()
    list(APPEND units ${unit})
    string(APPEND ${unit}_text "#include \"${source}\"  // NOLINT(bugprone-suspicious-include)\n")
  endforeach()
  list(REMOVE_DUPLICATES units)
  foreach(unit IN LISTS units)
    # Not CMake's own UNITY_BUILD: clang's analyzer enters included files only under this name.
    set(path ${CMAKE_CURRENT_BINARY_DIR}/UnifiedSource_${unit}.cc)
    file(CONFIGURE OUTPUT ${path} CONTENT "${${unit}_text}" @ONLY)
    target_sources(${target} PRIVATE ${path})
    # Has g++ warn of an included source as it would of a main file.
    set_property(SOURCE ${path} PROPERTY COMPILE_OPTIONS -Wunused-const-variable=2
                                                         -Wno-subobject-linkage)
  endforeach()

  # Never built. It gives editors and clang-tidy a compile command for each file.
  add_library(${target}_files OBJECT EXCLUDE_FROM_ALL ${sources})
  foreach(property INCLUDE_DIRECTORIES COMPILE_DEFINITIONS COMPILE_OPTIONS)
    set_property(TARGET ${target}_files PROPERTY ${property} $<TARGET_PROPERTY:${target},${property}>)
  endforeach()
endfunction()

# ballast_layer(NAME [OBJECT] [ALONE files...] USES libraries...) builds every source below the
# current folder as the library ballast_NAME.
function(ballast_layer name)
  cmake_parse_arguments(layer "OBJECT" "" "ALONE;USES" ${ARGN})
  if(layer_OBJECT)
    add_library(ballast_${name} OBJECT)
  else()
    add_library(ballast_${name} STATIC)
  endif()
  ballast_sources(ballast_${name} ALONE ${layer_ALONE})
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
