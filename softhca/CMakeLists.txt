# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-fno-semantic-interposition)

# The version that libc's oldest functions have here, which programs ask for when they call them.
execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libc.so.6
  OUTPUT_VARIABLE libc OUTPUT_STRIP_TRAILING_WHITESPACE)
execute_process(COMMAND ${CMAKE_OBJDUMP} -T ${libc} OUTPUT_VARIABLE libc_symbols)
if(NOT libc_symbols MATCHES "(GLIBC_[0-9.]+) +munmap\n")
  message(FATAL_ERROR "The software device needs glibc, and ${libc} is not that")
endif()
set(libc_base_version ${CMAKE_MATCH_1})
configure_file(shim/exports.map.in exports.map @ONLY)

# How the device appears to a program. It stays out of link-time optimization, where its
# definitions of libc's functions would meet the compiler's own idea of them.
file(GLOB shim_sources CONFIGURE_DEPENDS *.c shim/*.c)
list(FILTER shim_sources EXCLUDE REGEX "/(allocator|memory-exports)\\.c$")
add_library(softhca-shim OBJECT ${shim_sources})
target_compile_definitions(softhca-shim PUBLIC LIBC_BASE_VERSION="${libc_base_version}")
target_compile_definitions(softhca-shim PRIVATE
  $<$<BOOL:${ARBEL_SANITIZE}>:ASAN_RUNTIME="${ARBEL_ASAN_RUNTIME}">)
target_link_libraries(softhca-shim PUBLIC PkgConfig::NL Threads::Threads ${CMAKE_DL_LIBS})
# AddressSanitizer calls setrlimit() before instrumented code can run.
set_source_files_properties(shim/give-back.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=address)
# See shim/dma.c.
target_link_options(softhca-shim INTERFACE LINKER:--wrap=memcpy,--wrap=memmove,--wrap=memset)

file(GLOB model_sources CONFIGURE_DEPENDS fabric/*.c device/*.c memory/*.c uverbs/*.c cm/*.c
  debug/*.c wire/*.c)
add_library(arbel-softhca SHARED ${model_sources} ${PROJECT_SOURCE_DIR}/util/biased-lock.c
  shim/allocator.c shim/memory-exports.c)
# These two work only in a shared library, and tests link the rest of the shim into programs.
set_source_files_properties(shim/allocator.c shim/memory-exports.c
  PROPERTIES COMPILE_OPTIONS -fno-lto)
target_link_options(arbel-softhca PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map)
target_link_libraries(arbel-softhca PRIVATE softhca-shim PkgConfig::ISAL)
# Only for the constants and layouts that the kernel's headers leave out.
target_include_directories(arbel-softhca SYSTEM PRIVATE ${IBVERBS_INCLUDE_DIRS})
# Binding now keeps the dynamic linker out of signal handlers and off the data path.
target_link_options(arbel-softhca PRIVATE LINKER:-z,now LINKER:--no-undefined)
# The shim must tell these calls of the model's from the program's.
target_link_options(arbel-softhca PRIVATE LINKER:--wrap=close,--wrap=syscall
  LINKER:--wrap=madvise,--wrap=mmap,--wrap=mprotect,--wrap=mremap,--wrap=munmap,--wrap=shmat)
if(CMAKE_C_COMPILER_ID MATCHES "GNU|Clang" AND NOT ARBEL_SANITIZE)
  set_target_properties(arbel-softhca PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
endif()

# It is only ever preloaded, so it stays out of the linker's sight.
set_target_properties(arbel-softhca PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/arbel)
install(TARGETS arbel-softhca DESTINATION ${CMAKE_INSTALL_LIBDIR}/arbel)
