# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
foreach(name tcp-stream udp-pingpong)
  add_executable(bench-${name} ${name}.c link.c)
  target_link_libraries(bench-${name} PRIVATE bench-common)
endforeach()
