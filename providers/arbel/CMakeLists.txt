# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
include(private-abi.cmake)
set(IBVERBS_PABI ${IBVERBS_PABI} PARENT_SCOPE)

public_headers(infiniband arbeldv.h)
pkg_config_file(libarbel)

add_library(arbel SHARED
  ah.c alloc.c context.c cq.c cqe.c dm.c domain.c driver.c dv.c eq.c eq-poll.c mw.c paging.c
  pd.c poll.c
  ${PROJECT_SOURCE_DIR}/util/biased-lock.c
  private-abi.c qp.c records.c recv.c ring.c send.c send-ex.c srq.c sync.c table.c xrc.c)
target_compile_definitions(arbel PRIVATE RDMA_CORE_RELEASE=${RDMA_CORE_RELEASE}
                                         IBVERBS_PABI=${IBVERBS_PABI})
# Driver data follows uverbs structures that end in a flexible array.
target_compile_options(arbel PRIVATE -fno-semantic-interposition
                       $<$<C_COMPILER_ID:Clang>:-Wno-gnu-variable-sized-type-not-at-end>)
target_include_directories(arbel PUBLIC ${PROJECT_BINARY_DIR}/include)
target_link_libraries(arbel PUBLIC PkgConfig::IBVERBS PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# libibverbs has no way to unregister a driver, so the library must never be unloaded.
target_link_options(arbel PRIVATE LINKER:--no-undefined LINKER:-z,nodelete
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/libarbel.map)
set_target_properties(arbel PROPERTIES SOVERSION 1
                      VERSION 1.0.${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/libarbel.map)

# The plugin is a link to the library, so a program that also links it has one copy.
set(plugin ${PROJECT_BINARY_DIR}/lib/libibverbs/libarbel-rdmav${IBVERBS_PABI}.so)
get_target_property(library_version arbel VERSION)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib/libibverbs)
file(CREATE_LINK ../libarbel.so.${library_version} ${plugin} SYMBOLIC)

add_subdirectory(man)

install(TARGETS arbel)
# With no driver file: beside mthca's, the order of a directory would decide who gets a real card.
install(FILES ${plugin} DESTINATION ${CMAKE_INSTALL_LIBDIR}/libibverbs)
