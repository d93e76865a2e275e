# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
foreach(name paging-registration paging-transfer)
  add_executable(bench-${name} ${name}.c)
  target_link_libraries(bench-${name} PRIVATE bench-common)
endforeach()
