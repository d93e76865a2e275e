# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The programs that connect through librdmacm. Its ports are the fabric's, so the defaults are free.

rping("" 127.0.0.1)
rping("-q" ::1)
rping("-S 60000" 127.0.0.1 LAUNCH --link ib --memory agent)
rping("" 127.0.0.1 NOBODY)
# The client has no interface at all, as in a container that shares only the fabric.
set(ping rping -a 198.51.100.1 -V -v -C 5)
stock_test(NAME rping across namespaces NAMESPACE SERVER ${ping} -s CLIENT unshare --net ${ping} -c
  CHECK -l $<TARGET_FILE:keep-channel> -r -t 30 -c "^ping data: rdma-ping-4: " -x "mismatch")

set(completed CHECK -c "^data transfers complete" -s "^data transfers complete")
set(to_server CLIENT -s 127.0.0.1 CHECK -r)
foreach(link roce ib)
  stock_test(RUN ucmatose -c 4 -m LAUNCH --link ${link} ${to_server} ${completed} -t 80)
  stock_test(RUN udaddy -c 4 LAUNCH --link ${link} ${to_server} ${completed} -t 80)
endforeach()
stock_test(NAME mckey RUN stdbuf -oL mckey -m 239.1.2.3 -b 127.0.0.1 CLIENT -s
  ${completed} -w "^mckey: joined" -t 10)
# It connects and disconnects, and sends no data.
stock_test(RUN cmtime FIXED -c 500 ${to_server} -k -c "^disconnect +:" -x "fail|error")
stock_test(NAME rdma_server SERVER rdma_server CLIENT rdma_client
  CHECK -r -t 2 -c "^rdma_client: end 0$" -s "^rdma_server: end 0$")

# "-T v" compares the data.
set(stream FIXED -T v -S 20000 -C 10 -I 5 ${to_server} -t 100
  -c "^custom +19k +10 +5 " -s "^custom +19k +10 +5 " -x "failed")
stock_test(RUN rstream ${stream})
stock_test(RUN riostream ${stream})
# With "-T s" it is an ordinary socket program.
stock_test(NAME librspreload RUN rstream -T s ${stream}
  ENV LD_PRELOAD=${RDMACM_LIBDIR}/rsocket/librspreload.so)
stock_test(RUN rcopy CLIENT ${CMAKE_COMMAND} 127.0.0.1:copy
  CHECK -r -k -t 100 -c "closing...done" -e "cmp '${CMAKE_COMMAND}' copy")

foreach(command ib_write_lat ib_write_bw ib_read_bw ib_send_lat "ib_send_bw -c UD" ib_atomic_bw)
  perftest("${command} -R")
endforeach()
perftest("ib_send_bw -q 4 -R" LAUNCH --link ib)
