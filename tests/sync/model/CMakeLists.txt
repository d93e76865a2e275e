# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
add_test(NAME sync-model COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${CMAKE_C_COMPILER})
set_tests_properties(sync-model PROPERTIES LABELS uninstrumented TIMEOUT 120)
