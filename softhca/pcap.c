// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Built into arbel-run as well, so that it refuses a file before the program starts. */
#include "softhca/pcap.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/file.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "softhca/config.h"

int pcap_open(void)
{
	static const struct {
		uint32_t magic;
		uint16_t major, minor;
		uint32_t reserved[2], snap_length, link_type;
	} header = { 0xa1b23c4d, 2, 4, {}, UINT16_MAX, 1 };
	int fd = open(config_get()->pcap, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
	int error;

	if (fd >= 0 && !flock(fd, LOCK_EX) &&
	    (lseek(fd, 0, SEEK_END) > 0 || write(fd, &header, sizeof(header)) > 0) &&
	    !flock(fd, LOCK_UN))
		return fd;
	error = errno;
	report("--pcap %s: %m", config_get()->pcap);
	if (fd >= 0)
		close(fd);
	return -error;
}

void pcap_append(int fd, const void *frame, size_t size)
{
	uint32_t header[] = { 0, 0, size, size };
	struct iovec parts[] = { { header, sizeof(header) }, { (void *)frame, size } };
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	header[0] = now.tv_sec;
	header[1] = now.tv_nsec;
	if (writev(fd, parts, 2) < 0)
		report("--pcap %s: %m", config_get()->pcap);
}
