// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/cm/mad-filter.h"

#include "softhca/cm/binding.h"
#include "softhca/cm/mad-format.h"
#include "softhca/fabric/fabric.h"
#include "softhca/roce/packet.h"
#include "softhca/wire/steering.h"

/* Of members and listeners in the filter. The jump over them has 8 bits. */
#define MAX_ADDRESSEES 120
#define MAD_AT (BTH_SIZE + 8) /* after the DETH */

static void add_addressee(struct sock_filter *program, unsigned int *length, uint32_t key,
			  uint32_t member)
{
	program[(*length)++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, key, 0, 1);
	program[(*length)++] = (struct sock_filter)BPF_STMT(BPF_RET, steering_place(member));
}

void mad_filter_add(struct sock_filter *program, unsigned int *length)
{
	static const struct sock_filter find_key[] = {
		BPF_STMT(BPF_LD | BPF_H | BPF_ABS, MAD_AT + MAD_ATTRIBUTE_AT),
		BPF_JUMP(BPF_JMP | BPF_JEQ, MAD_ATTRIBUTE_OF(CM_REQ), 7, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ, MAD_ATTRIBUTE_OF(CM_SIDR_REQ), 6, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ, MAD_ATTRIBUTE_OF(CM_SIDR_REP), 0, 2),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, MAD_AT + MAD_FIRST_ID_AT),
		BPF_STMT(BPF_JMP | BPF_JA, 1),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, MAD_AT + MAD_SECOND_ID_AT),
		BPF_STMT(BPF_ALU | BPF_MOD, FABRIC_MEMBERS),
		BPF_STMT(BPF_JMP | BPF_JA, 1),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, MAD_AT + MAD_SERVICE_LOW_AT),
	};
	unsigned int end = *length + ARRAY_SIZE(find_key) + 2 * MAX_ADDRESSEES;
	const struct binding *listener;
	uint32_t position = 0;

	for (size_t i = 0; i < ARRAY_SIZE(find_key); i++)
		program[(*length)++] = find_key[i];
	for (uint32_t slot = 0; slot < FABRIC_MEMBERS && *length < end; slot++)
		if (steering_is_neighbour(fabric->members[slot].id))
			add_addressee(program, length, slot, fabric->members[slot].id);
	while (*length < end && (listener = binding_next_listener(&position)))
		if (steering_is_neighbour(listener->owner))
			add_addressee(program, length,
				      (uint32_t)listener->space << 16 | listener->port,
				      listener->owner);
}
