# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# RoCEv2 between hosts, which are network namespaces: see with-hosts.

add_executable(impair impair.c)
set_target_properties(impair PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin")

# hosts_test(<name> COMMAND <program> [<arg>...] [HOSTS <count>] [MTU <bytes>]
#            [IMPAIR <impair option>...] [ENVIRONMENT <name>=<value>...] [SLOW])
#
# The test wire/<name>: a command beside the hosts.
function(hosts_test name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "SLOW" "HOSTS;MTU" "COMMAND;IMPAIR;ENVIRONMENT")
  set(labels wire)
  if(ARG_IMPAIR)
    set(options $<TARGET_FILE:impair> ${ARG_IMPAIR})
    list(TRANSFORM options PREPEND -i)
  endif()
  if(ARG_HOSTS)
    list(APPEND options -n ${ARG_HOSTS})
  endif()
  if(ARG_MTU)
    list(APPEND options -m ${ARG_MTU})
  endif()
  if(ARG_SLOW)
    list(APPEND labels slow)
  endif()
  add_test(NAME wire/${name}
    COMMAND "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/with-hosts" ${options} -- ${ARG_COMMAND})
  set_tests_properties(wire/${name} PROPERTIES
    LABELS "${labels}" ENVIRONMENT "${ARG_ENVIRONMENT}" SKIP_RETURN_CODE 77 TIMEOUT 135)
endfunction()

# wire_run(<name> <target> [CASES <pattern>] [OPTIONS <arbel-run option>...]
#          [<hosts_test argument>...])
#
# A program of the harness on host 1, with its peers on host 2: see support/host.h.
function(wire_run name target)
  cmake_parse_arguments(PARSE_ARGV 2 ARG "" "CASES" "OPTIONS")
  hosts_test(${name} ${ARG_UNPARSED_ARGUMENTS} COMMAND on-host 1
    $<TARGET_FILE:arbel-run> --netdev eth0 ${ARG_OPTIONS} -- $<TARGET_FILE:${target}> ${ARG_CASES})
endfunction()

foreach(topic interface keys captured)
  add_executable(test-wire-${topic} ${topic}.c)
  target_link_libraries(test-wire-${topic} PRIVATE arbel-test-support PkgConfig::RDMACM)
  set_target_properties(test-wire-${topic} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin")
endforeach()
wire_run(interface test-wire-interface HOSTS 1)
wire_run(keys test-wire-keys HOSTS 1)

find_package(Python3 REQUIRED COMPONENTS Interpreter)
python_suite(wire capture)
python_suite(wire netdev)

foreach(topic cm cm-messages)
  add_executable(test-wire-${topic} ${topic}.c)
  target_link_libraries(test-wire-${topic} PRIVATE arbel-test-support cm-test-common)
  set_target_properties(test-wire-${topic} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin")
endforeach()
set(framing envelope.c icrc.c)
list(TRANSFORM framing PREPEND ${PROJECT_SOURCE_DIR}/softhca/wire/)
target_sources(test-wire-cm-messages PRIVATE cm-script.c ${framing})
target_link_libraries(test-wire-cm-messages PRIVATE PkgConfig::ISAL)
wire_run(cm test-wire-cm)
wire_run(cm-messages test-wire-cm-messages HOSTS 3 MTU 1500)
