# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

add_executable(lazy-file lazy-file.c)
target_link_libraries(lazy-file PRIVATE arbel PkgConfig::IBVERBS Threads::Threads)

# It serves its own executable, and fails on a wrong byte.
add_test(NAME examples/lazy-file
         COMMAND arbel-run --fabric ${CMAKE_CURRENT_BINARY_DIR}/fabric $<TARGET_FILE:lazy-file>
                 $<TARGET_FILE:lazy-file>)
set_tests_properties(examples/lazy-file PROPERTIES TIMEOUT 120)
