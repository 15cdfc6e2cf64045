/* The kernel objects of one session with one daemon: see link.h. */
#include "client/lib/link.h"

#include <bpf/bpf.h>
#include <sys/mman.h>

#define SLOT_CHECKS 200
#define SLOT_CHECK_PAUSE 1000 /* microseconds */

DEFINE_CLEANUP(struct link *, link_free)

static void advance_ids(struct link *link)
{
	store_advance(&link->inbox->store, __atomic_load_n(&link->ids->next_id, __ATOMIC_ACQUIRE));
}

static int on_record(void *ctx, void *bytes, size_t size)
{
	struct link *link = ctx;

	advance_ids(link);
	inbox_add_record(link->inbox, bytes, size);
	link->drained += size + BPF_RINGBUF_HDR_SZ;
	/* libbpf would go on for as long as the producers keep up. */
	return link->drained < link->ring_size ? 0 : -EAGAIN;
}

size_t link_drain(struct link *link)
{
	link->drained = 0;
	ring_buffer__consume(link->ring);
	advance_ids(link);
	return link->drained;
}

static uint64_t get_number(const struct call *call, const char *name)
{
	json_object *number = call_get(call, name, json_type_int);

	/* json-c keeps the upper half of 64 bits apart from negative numbers. */
	return json_object_get_int64(number) < 0 ? (uint64_t)json_object_get_int64(number)
						 : json_object_get_uint64(number);
}

int link_new(struct call *open, struct inbox *inbox, struct link **out)
{
	CLEANUP(link_freep) struct link *link = malloc(sizeof(*link));
	CLEANUP(closep) int ids_fd = call_take_fd(open, "ids");
	void *ids;

	if (!link)
		return fail_no_memory();
	*link = (struct link){
		.token = get_number(open, "token"),
		.daemon_pid = get_number(open, "daemon_pid"),
		.max_stacks = get_number(open, "max_stacks"),
		.ring_size = get_number(open, "ring_size"),
		.first_id = inbox->store.next_id,
		.ring_fd = call_take_fd(open, "ring"),
		.slots_fd = call_take_fd(open, "slots"),
		.inbox = inbox,
		.events_before = inbox->events_read,
	};
	if (!link->token || !link->ring_size || link->ring_fd < 0 || link->slots_fd < 0 ||
	    ids_fd < 0)
		return fail(-EPROTO, "the reply to Open is incomplete: check that the socket is "
				     "stackd's, and that no proxy drops its descriptors");

	ids = mmap(NULL, sizeof(*link->ids), PROT_READ, MAP_SHARED, ids_fd, 0);
	if (ids == MAP_FAILED)
		return fail(-errno, "cannot map the session's id counter: %m");
	link->ids = ids;
	link->ring = ring_buffer__new(link->ring_fd, on_record, link, NULL);
	if (!link->ring)
		return fail(-errno, "cannot map the session's ring (%m): check that this process "
				    "may use bpf(), as with CAP_BPF");
	*out = TAKE_PTR(link);
	return 0;
}

void link_free(struct link *link)
{
	ring_buffer__free(link->ring);
	if (link->ids)
		munmap((void *)link->ids, sizeof(*link->ids));
	closep(&link->ring_fd);
	closep(&link->slots_fd);
	free(link);
}

uint64_t link_room(const struct link *link)
{
	uint64_t held = __atomic_load_n(&link->ids->held, __ATOMIC_RELAXED);

	return held < link->max_stacks ? link->max_stacks - held : 0;
}

static bool slots_are_free(const struct stackd_slots *slots, int cpus)
{
	for (int cpu = 0; cpu < cpus; cpu++)
		for (int i = 0; i < STACKD_SLOTS_PER_CPU; i++)
			if (slots[cpu].slot[i].owner)
				return false;
	return true;
}

/* The grace period of unbinding doesn't cover sleepable programs, but each call holds a slot. */
void link_wait_for_calls(const struct link *link)
{
	int cpus = libbpf_num_possible_cpus();
	CLEANUP(freep) struct stackd_slots *slots = cpus > 0 ? calloc(cpus, sizeof(*slots)) : NULL;
	uint32_t zero = 0;

	for (int i = 0; slots && i < SLOT_CHECKS; i++) {
		if (bpf_map_lookup_elem(link->slots_fd, &zero, slots) ||
		    slots_are_free(slots, cpus))
			return;
		usleep(SLOT_CHECK_PAUSE);
	}
}
