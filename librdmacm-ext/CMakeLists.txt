# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
public_headers(rdma rdma_sync.h rdma_sync_worker.h)
pkg_config_file(librdmacm-ext)

add_library(rdmacm-ext SHARED
  async.c descriptor.c event.c lock.c lot.c operation.c parker.c pin.c pool.c tree.c wait.c
  waiter.c worker.c worker-group.c worker-rank.c worker-transfer.c
  remote/address.c remote/arm.c remote/binding.c remote/buffer.c remote/completion.c
  remote/connection.c remote/domain.c remote/export.c remote/guest.c remote/import.c
  remote/importer.c remote/link.c remote/listener.c remote/loopback.c remote/progress.c
  remote/provider.c remote/qp.c remote/queue.c remote/service.c remote/wire.c)
target_compile_options(rdmacm-ext PRIVATE -fno-semantic-interposition)
target_include_directories(rdmacm-ext PUBLIC ${PROJECT_BINARY_DIR}/include)
target_link_libraries(rdmacm-ext PRIVATE PkgConfig::IBVERBS PkgConfig::RDMACM Threads::Threads
                      ${CMAKE_DL_LIBS})
# Threads run its code as they exit, so the library must never be unloaded.
target_link_options(rdmacm-ext PRIVATE LINKER:--no-undefined LINKER:-z,nodelete
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/librdmacm-ext.map)
set_target_properties(rdmacm-ext PROPERTIES SOVERSION 1
                      VERSION 1.0.${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/librdmacm-ext.map)

add_subdirectory(man)

install(TARGETS rdmacm-ext)
