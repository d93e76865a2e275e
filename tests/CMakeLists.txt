# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
pkg_check_modules(CMOCKA IMPORTED_TARGET cmocka)
if(NOT CMOCKA_FOUND)
  message(FATAL_ERROR "The tests need cmocka. Install it, or configure with -DARBEL_TESTS=OFF.")
endif()

# The tables leave out what is zero.
add_compile_options(-Wno-missing-field-initializers)

# An object library, since it holds main().
add_library(arbel-test-support OBJECT
  support/buffer.c
  support/device.c
  support/endpoint.c
  support/host.c
  support/own.c
  support/peer.c
  support/post.c
  support/test.c
  support/wait.c
)
target_link_libraries(arbel-test-support PUBLIC PkgConfig::IBVERBS PkgConfig::CMOCKA
  ${CMAKE_DL_LIBS})

# arbel_add_run(<name> COMMAND <program> [<arg>...] [OPTIONS <arbel-run option>...]
#               [ENVIRONMENT <name>=<value>...] [TIMEOUT <seconds>])
#
# One test: a command under arbel-run, on a fabric of its own. Status 77 skips it.
function(arbel_add_run name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "TIMEOUT" "COMMAND;OPTIONS;ENVIRONMENT")
  if(NOT ARG_TIMEOUT)
    set(ARG_TIMEOUT 240)
  endif()
  math(EXPR backstop "${ARG_TIMEOUT} + 15")
  add_test(NAME ${name}
    COMMAND "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/support/in-fabric.sh" ${ARG_TIMEOUT}
      $<TARGET_FILE:arbel-run> ${ARG_OPTIONS} -- ${ARG_COMMAND})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "${ARG_ENVIRONMENT}" SKIP_RETURN_CODE 77 TIMEOUT ${backstop})
endfunction()

# arbel_add_test(<name> SOURCES <file>... [LIBS <target>...] [TIMEOUT <seconds>]
#                [ONCE | EACH_LINK] [CARD] [MTHCA])
#
# Builds test-<name> on the harness. It runs as <name>.auto, .cma and .agent, one for each way to
# memory, and as <name>.suspend, on the InfiniBand link with every request stopped halfway.
# A program that moves no data can do with ONCE, or with EACH_LINK: <name>.roce and .ib.
# CARD adds <name>.mt25218, on that profile; MTHCA adds <name>.mthca, with the stock provider on it.
function(arbel_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "ONCE;EACH_LINK;CARD;MTHCA" "TIMEOUT" "SOURCES;LIBS")
  add_executable(test-${name} ${ARG_SOURCES})
  target_link_libraries(test-${name} PRIVATE arbel-test-support ${ARG_LIBS})
  set_target_properties(test-${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin")

  set(run COMMAND $<TARGET_FILE:test-${name}> TIMEOUT ${ARG_TIMEOUT})
  if(ARG_ONCE)
    arbel_add_run(${name} ${run})
  elseif(ARG_EACH_LINK)
    foreach(link roce ib)
      arbel_add_run(${name}.${link} ${run} OPTIONS --link ${link})
    endforeach()
  else()
    foreach(way auto cma agent)
      arbel_add_run(${name}.${way} ${run} OPTIONS --memory ${way})
    endforeach()
    arbel_add_run(${name}.suspend ${run} OPTIONS --link ib ENVIRONMENT ARBEL_SUSPEND=1)
  endif()
  if(ARG_CARD)
    arbel_add_run(${name}.mt25218 ${run} OPTIONS --profile mt25218)
  endif()
  if(ARG_MTHCA)
    arbel_add_run(${name}.mthca ${run} OPTIONS --profile mt25218 --provider mthca)
    set_tests_properties(${name}.mthca PROPERTIES LABELS uninstrumented)
  endif()
endfunction()

foreach(suite verbs invariants dv cm sync launcher stock ecosystem modern debug chaos oracle fuzz
              wire packaging)
  add_subdirectory(${suite})
endforeach()
