# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

# All that harness.h declares, and main().
set(harness buffer.c device.c endpoint.c host.c own.c peer.c post.c seccomp.c setting.c test.c
  wait.c)
list(TRANSFORM harness PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
set(HARNESS_SOURCES ${harness} PARENT_SCOPE)

add_library(arbel-test-support STATIC ${harness} chance.c client.c cm.c dv.c find-ring.c process.c
  traffic.c uring.c verbs.c window.c workload.c)
if(HAVE_ATOMIC_WRITE)
  target_sources(arbel-test-support PRIVATE access.c paging.c xrc.c)
endif()
target_link_libraries(arbel-test-support PUBLIC arbel PkgConfig::IBVERBS PkgConfig::RDMACM
  PkgConfig::CMOCKA Threads::Threads ${CMAKE_DL_LIBS})
# Only a program that calls libarbel may link it: the rest must find the provider as users' programs
# do, or run on libmthca.
target_link_options(arbel-test-support INTERFACE LINKER:--as-needed)
