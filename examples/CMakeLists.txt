# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

add_executable(sync-wakeup sync-wakeup.c)
target_link_libraries(sync-wakeup PRIVATE arbel PkgConfig::IBVERBS)

add_test(NAME examples/sync-wakeup
         COMMAND arbel-run --fabric ${CMAKE_CURRENT_BINARY_DIR}/fabric $<TARGET_FILE:sync-wakeup>)
set_tests_properties(examples/sync-wakeup PROPERTIES TIMEOUT 120)

# It runs stock programs, which a packager's build need not have.
if(ARBEL_TESTS)
  add_test(NAME examples/demo COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/demo.sh ${PROJECT_BINARY_DIR})
  set_tests_properties(examples/demo PROPERTIES TIMEOUT 120)
endif()

add_subdirectory(paging)
add_subdirectory(sync)
