# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# It runs none of our code, so the sanitizers have nothing to add.
if(NOT ARBEL_SANITIZE)
  add_test(NAME sync-model COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${CMAKE_C_COMPILER})
  set_tests_properties(sync-model PROPERTIES TIMEOUT 120)
endif()
