# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Where users run, and with what. tests/invariants and tests/launcher have the refusals.

arbel_add_test(habits SOURCES habits.c exchange.c)

# user_program(<name> [<compiler option>...])
function(user_program name)
  add_executable(${name} user.c exchange.c ${HARNESS_SOURCES})
  target_link_libraries(${name} PRIVATE PkgConfig::IBVERBS PkgConfig::CMOCKA Threads::Threads)
  target_compile_options(${name} PRIVATE -O1 ${ARGN})
  target_link_options(${name} PRIVATE ${ARGN})
endfunction()

user_program(user)
set(suites places)
# Each of these tools would collide with the runtime that an instrumented model brings.
if(NOT ARBEL_SANITIZE)
  user_program(user-asan -fsanitize=address)
  user_program(user-tsan -fsanitize=thread)
  list(APPEND suites tools)
endif()
foreach(suite IN LISTS suites)
  python_suite(environments ${suite})
endforeach()
