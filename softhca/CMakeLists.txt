# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-fno-semantic-interposition)

# How the device appears to a program. It stays out of link-time optimization, where its
# definitions of libc's functions would meet the compiler's own idea of them.
file(GLOB shim_sources CONFIGURE_DEPENDS *.c shim/*.c)
add_library(softhca-shim OBJECT ${shim_sources})
target_compile_definitions(softhca-shim PRIVATE
  $<$<BOOL:${ARBEL_SANITIZE}>:ASAN_RUNTIME="${ARBEL_ASAN_RUNTIME}">)
target_link_libraries(softhca-shim PUBLIC PkgConfig::NL Threads::Threads ${CMAKE_DL_LIBS})
# See shim/dma.c.
target_link_options(softhca-shim INTERFACE LINKER:--wrap=memcpy,--wrap=memmove,--wrap=memset)

file(GLOB model_sources CONFIGURE_DEPENDS fabric/*.c device/*.c memory/*.c uverbs/*.c cm/*.c
  debug/*.c wire/*.c)
add_library(arbel-softhca SHARED ${model_sources} ${PROJECT_SOURCE_DIR}/util/biased-lock.c)
target_link_libraries(arbel-softhca PRIVATE softhca-shim PkgConfig::ISAL)
# Only for the constants and layouts that the kernel's headers leave out.
target_include_directories(arbel-softhca SYSTEM PRIVATE ${IBVERBS_INCLUDE_DIRS})
# Binding now keeps the dynamic linker out of signal handlers and off the data path.
target_link_options(arbel-softhca PRIVATE LINKER:-z,now LINKER:--no-undefined)
# The shim must tell these calls of the model's from the program's.
target_link_options(arbel-softhca PRIVATE LINKER:--wrap=close,--wrap=syscall)
if(CMAKE_C_COMPILER_ID MATCHES "GNU|Clang" AND NOT ARBEL_SANITIZE)
  set_target_properties(arbel-softhca PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
endif()

# It is only ever preloaded, so it stays out of the linker's sight.
set_target_properties(arbel-softhca PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/arbel)
install(TARGETS arbel-softhca DESTINATION ${CMAKE_INSTALL_LIBDIR}/arbel)
