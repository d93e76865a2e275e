# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
option(ARBEL_FUZZ "Build the fuzz targets with libFuzzer; tests/fuzz/run sets it" OFF)

# The tables leave out what is zero.
add_compile_options(-Wno-missing-field-initializers)

if(ARBEL_FUZZ)
  set(instrument -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all)
  foreach(library softhca-shim arbel-softhca arbel rdmacm-ext)
    target_compile_options(${library} PRIVATE ${instrument})
    # Clang puts the sanitizers' runtime in the program.
    target_link_options(${library} PRIVATE LINKER:-z,undefs)
    set_target_properties(${library} PROPERTIES INTERPROCEDURAL_OPTIMIZATION OFF)
  endforeach()
  add_library(fuzz-main OBJECT target.c)
  target_compile_options(fuzz-main PUBLIC ${instrument})
  target_link_options(fuzz-main PUBLIC -fsanitize=address,undefined,fuzzer
                      LINKER:--allow-shlib-undefined)
else()
  add_library(fuzz-main OBJECT target.c replay.c)
endif()

# fuzz_target(<name> SOURCES <file>... [LIBS <target>...])
function(fuzz_target name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "SOURCES;LIBS")
  add_executable(fuzz-${name} ${ARG_SOURCES})
  target_link_libraries(fuzz-${name} PRIVATE fuzz-main ${ARG_LIBS})
  add_dependencies(fuzz-${name} arbel-run arbel-softhca arbel)
  set_target_properties(fuzz-${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
endfunction()

# replay(<name> <inputs> <profile>...)
function(replay name inputs)
  foreach(profile ${ARGN})
    arbel_add_run(fuzz-${name}.${profile} COMMAND $<TARGET_FILE:fuzz-${name}> ${inputs}
      OPTIONS --profile ${profile})
  endforeach()
endfunction()

fuzz_target(commands SOURCES commands.c form.c ucma-forms.c uverbs-forms.c LIBS PkgConfig::IBVERBS)
replay(commands 300 soft mt25218)
