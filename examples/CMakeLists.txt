# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

# It runs stock programs, which a packager's build need not have.
if(ARBEL_TESTS)
  add_test(NAME examples/demo COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/demo.sh ${PROJECT_BINARY_DIR})
  set_tests_properties(examples/demo PROPERTIES TIMEOUT 120)
endif()

add_subdirectory(dv)
add_subdirectory(sync)
