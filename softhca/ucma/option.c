// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* rdma_set_option(). */
#include <errno.h>
#include <string.h>

#include "softhca/cm/path-record.h"
#include "softhca/ucma/command.h"

static int set_flag(struct cm_id *id, int (*set)(struct cm_id *, bool), const void *value,
		    size_t size)
{
	int flag;

	if (size != sizeof(flag))
		return EINVAL;
	memcpy(&flag, value, sizeof(flag));
	return set(id, flag);
}

static int set_id_option(struct cm_id *id, uint32_t name, const uint8_t *value, size_t size)
{
	switch (name) {
	case RDMA_OPTION_ID_TOS:
		if (size != sizeof(*value))
			return EINVAL;
		id->type_of_service = *value;
		return 0;
	case RDMA_OPTION_ID_ACK_TIMEOUT:
		if (size != sizeof(*value) || id->qp_type != IBV_QPT_RC)
			return EINVAL;
		id->has_ack_timeout = true;
		id->ack_timeout = *value;
		return 0;
	case RDMA_OPTION_ID_REUSEADDR:
		return set_flag(id, id_set_reuse_address, value, size);
	case RDMA_OPTION_ID_AFONLY:
		return set_flag(id, id_set_one_family, value, size);
	default:
		return ENOSYS;
	}
}

static int set_path(struct cm_id *id, const uint8_t *value, size_t size)
{
	struct ibv_path_data data;

	if (size % sizeof(data))
		return EINVAL;
	for (size_t offset = 0; offset < size; offset += sizeof(data)) {
		memcpy(&data, value + offset, sizeof(data));
		if (data.flags == PATH_RECORD_FLAGS) {
			struct cm_path path = path_record_unpack(&data.path);

			return id_resolve_route(id, &path);
		}
	}
	return EINVAL;
}

int ucma_set_option(struct cm_command *command)
{
	const struct rdma_ucm_set_option *request = command->request;
	const uint8_t *value = u64_to_ptr(request->optval);

	if (!value)
		return request->optlen ? EFAULT : EINVAL;
	if (request->level == RDMA_OPTION_ID)
		return set_id_option(command->id, request->optname, value, request->optlen);
	if (request->level == RDMA_OPTION_IB && request->optname == RDMA_OPTION_IB_PATH)
		return set_path(command->id, value, request->optlen);
	return ENOSYS;
}
