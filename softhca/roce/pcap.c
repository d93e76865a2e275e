// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/roce/pcap.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "softhca/base/config.h"
#include "util/util.h"

/* A capture holds the programs' data, and their keys. */
#define FILE_MODE 0600
/* A fatal signal ends a write only between two pages of the file. */
#define TEAR_ALIGNMENT 4096
#define LOCK_TIMEOUT NSEC_PER_SEC
#define LOCK_NAP (20 * NSEC_PER_USEC)

static const struct file_header {
	uint32_t magic;
	uint16_t major, minor;
	uint32_t reserved[2];
	uint32_t longest_frame, link_type;
} file_header = {
	.magic = 0xa1b23c4d, /* times are in nanoseconds */
	.major = 2,
	.minor = 4,
	.longest_frame = UINT16_MAX,
	.link_type = 1, /* Ethernet */
};

struct record_header {
	uint32_t seconds, nanoseconds;
	uint32_t stored_size, size;
};

/*
 * O_APPEND already keeps records whole. The lock only keeps a record from following a torn one,
 * and the timestamps in order. That is not worth waiting for a process that a debugger has
 * stopped.
 */
static void lock_file(struct pcap *pcap)
{
	uint64_t start = monotonic_ns();

	while (flock(pcap->fd, LOCK_EX | LOCK_NB)) {
		if (errno != EWOULDBLOCK || pcap->skips_lock ||
		    monotonic_ns() - start > LOCK_TIMEOUT) {
			pcap->skips_lock = true;
			return;
		}
		nanosleep(&(struct timespec){ .tv_nsec = LOCK_NAP }, NULL);
	}
	pcap->skips_lock = false;
}

/* `end` is the file's size. */
static int append(struct pcap *pcap, off_t end, const struct iovec *parts, int count)
{
	ssize_t written = writev(pcap->fd, parts, count), size = 0;

	if (written < 0)
		return errno;
	for (int i = 0; i < count; i++)
		size += (ssize_t)parts[i].iov_len;
	if (written < size)
		return ftruncate(pcap->fd, end) ? errno : ENOSPC;
	pcap->whole = lseek(pcap->fd, 0, SEEK_CUR);
	return 0;
}

static int cut_torn_record(struct pcap *pcap, off_t end)
{
	struct record_header header;

	while (pcap->whole < end) {
		ssize_t got = pread(pcap->fd, &header, sizeof(header), pcap->whole);

		if (got < 0)
			return errno;
		if (got < (ssize_t)sizeof(header))
			break;
		if (header.stored_size != header.size || header.size > file_header.longest_frame)
			return EBADMSG;
		if (end - pcap->whole < got + header.size)
			break;
		pcap->whole += got + header.size;
	}
	return pcap->whole < end && ftruncate(pcap->fd, pcap->whole) ? errno : 0;
}

/* Under the lock. Leaves `whole` at the end of the file. */
static int find_end(struct pcap *pcap)
{
	const struct iovec header = { (void *)&file_header, sizeof(file_header) };
	off_t end = lseek(pcap->fd, 0, SEEK_END);

	if (end <= 0)
		return end ? errno : append(pcap, 0, &header, 1);
	/* The user may have emptied it meanwhile. */
	if (!pcap->whole || pcap->whole > end)
		pcap->whole = sizeof(file_header);
	if (end % TEAR_ALIGNMENT == 0)
		return cut_torn_record(pcap, end);
	pcap->whole = end;
	return 0;
}

int pcap_repair(struct pcap *pcap)
{
	int error;

	lock_file(pcap);
	error = find_end(pcap);
	flock(pcap->fd, LOCK_UN);
	return error;
}

int pcap_append(struct pcap *pcap, const void *frame, size_t size)
{
	struct record_header header = { .stored_size = size, .size = size };
	const struct iovec parts[] = { { &header, sizeof(header) }, { (void *)frame, size } };
	struct timespec now;
	int error;

	lock_file(pcap);
	clock_gettime(CLOCK_REALTIME, &now);
	header.seconds = now.tv_sec;
	header.nanoseconds = now.tv_nsec;
	error = find_end(pcap) ?: append(pcap, pcap->whole, parts, ARRAY_SIZE(parts));
	flock(pcap->fd, LOCK_UN);
	return error;
}

/* Returns what is wrong, or NULL. */
static const char *check_file(int fd)
{
	struct file_header header = {};
	struct stat status;
	ssize_t got;

	if (fstat(fd, &status))
		return strerror(errno);
	if (!S_ISREG(status.st_mode))
		return "it is not a regular file";
	got = pread(fd, &header, sizeof(header), 0);
	if (got < 0)
		return strerror(errno);
	if (got && memcmp(&header, &file_header, sizeof(header)) != 0)
		return "it has something other than a capture of ours; remove it, or name another";
	return NULL;
}

int pcap_open(struct pcap *pcap)
{
	const char *path = config_get()->pcap, *retry;
	int error;

	*pcap = (struct pcap){ .fd = open(path, O_RDWR | O_APPEND | O_CREAT | O_NOCTTY | O_CLOEXEC,
					  FILE_MODE) };
	if (pcap->fd < 0) {
		report("--pcap %s: %m", path);
		return errno;
	}
	retry = check_file(pcap->fd);
	error = retry ? EINVAL : pcap_repair(pcap);
	if (error) {
		report("--pcap %s: %s", path, retry ?: strerror(error));
		close(pcap->fd);
	}
	return error;
}
