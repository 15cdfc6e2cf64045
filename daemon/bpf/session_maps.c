#include "daemon/bpf/session_maps.h"

#include <bpf/bpf.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/random.h>

#include "bpf/abi/ids.h"
#include "daemon/bpf/loader.h"

/* Tokens travel as JSON numbers, which some languages hold in a double. */
#define TOKEN_BITS 53

#define MIN_CELLS 64

_Static_assert(sizeof(struct record_ids) == sizeof(struct id_cell), "they share an array");
_Static_assert(sizeof(struct record_shared) == sizeof(struct id_cell), "its spares start a cell");

static struct record_ids *id_counter(const struct session_maps *maps)
{
	return maps->ids.data;
}

/* The table is at most half full. */
static uint32_t cell_mask_for(uint32_t max_stacks)
{
	uint32_t cells = MIN_CELLS;

	while (cells < 2 * max_stacks)
		cells *= 2;
	return cells - 1;
}

static uint32_t ids_length(uint32_t max_stacks)
{
	return ids_shared_key(cell_mask_for(max_stacks)) + 1 +
	       howmany(ids_spare_count(max_stacks) * sizeof(uint32_t), sizeof(struct id_cell));
}

size_t session_maps_shared_offset(const struct session_maps *maps)
{
	return ids_shared_key(maps->entry.cell_mask) * sizeof(struct id_cell);
}

uint32_t session_maps_spare_count(const struct session_maps *maps)
{
	return ids_spare_count(maps->entry.max_stacks);
}

static int make_entry(uint32_t index, const struct session_maps_settings *settings,
		      struct session_entry *out)
{
	struct session_entry entry;

	if (getrandom(&entry, sizeof(entry), 0) != sizeof(entry))
		return -EIO;
	entry.token &= (1ULL << TOKEN_BITS) - MAX_SESSIONS;
	entry.token |= 1ULL << (TOKEN_BITS - 1) | index;
	for (size_t i = 0; i < ARRAY_SIZE(entry.key); i++)
		entry.key[i] |= 1;
	entry.cell_mask = cell_mask_for(settings->max_stacks);
	entry.max_depth = settings->max_depth;
	entry.max_stacks = settings->max_stacks;
	entry.event_room = settings->ring_size - settings->ring_size / 4;
	entry.pids = settings->pids;
	*out = entry;
	return 0;
}

static struct call_counters *counters_on(const struct session_maps *maps, uint32_t cpu)
{
	return &maps->kernel->call_counters[call_counters_index(cpu, maps->index)];
}

static int install(const struct session_maps *maps)
{
	const struct tracer_bpf *object = maps->kernel->object;
	int r;

	for (uint32_t cpu = 0; cpu < maps->kernel->cpus; cpu++)
		*counters_on(maps, cpu) = (struct call_counters){0};
	r = bpf_map_update_elem(bpf_map__fd(object->maps.session_ids), &maps->index, &maps->ids.fd,
				0);
	if (r == 0)
		r = bpf_map_update_elem(bpf_map__fd(object->maps.session_rings), &maps->index,
					&maps->ring_fd, 0);
	return r;
}

static size_t ring_positions_size(void)
{
	return 2 * (size_t)getpagesize();
}

uint64_t session_maps_size(const struct session_maps_settings *settings)
{
	uint64_t size =
		settings->ring_size + ids_length(settings->max_stacks) * sizeof(struct id_cell);

	return size + size / 64; /* lists of pages, and page tables */
}

void session_maps_init(struct session_maps *maps, struct kernel *kernel, uint32_t index)
{
	*maps = (struct session_maps){
		.kernel = kernel, .index = index, .ring_fd = -1, .ids = MAPPED_ARRAY_NONE};
}

int session_maps_open(struct session_maps *maps, const struct session_maps_settings *settings)
{
	int r = make_entry(maps->index, settings, &maps->entry);
	void *positions;

	if (r < 0)
		return r;
	maps->ring_fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "stackd_ring", 0, 0,
				       settings->ring_size, NULL);
	if (maps->ring_fd < 0)
		return maps->ring_fd;
	positions = mmap(NULL, ring_positions_size(), PROT_READ, MAP_SHARED, maps->ring_fd, 0);
	if (positions == MAP_FAILED)
		return -errno;
	maps->ring_positions = positions;
	r = mapped_array_create("stackd_ids", sizeof(struct id_cell),
				ids_length(settings->max_stacks), &maps->ids);
	if (r < 0)
		return r;
	id_counter(maps)->next_id = settings->first_id;
	r = install(maps);
	if (r == 0)
		maps->kernel->sessions[maps->index] = maps->entry; /* nobody knows the token yet */
	return r;
}

void session_maps_shut(struct session_maps *maps)
{
	__atomic_store_n(&maps->kernel->sessions[maps->index].token, 0, __ATOMIC_RELEASE);
}

void session_maps_close(struct session_maps *maps)
{
	const struct tracer_bpf *object = maps->kernel->object;

	session_maps_shut(maps);
	bpf_map_delete_elem(bpf_map__fd(object->maps.session_ids), &maps->index);
	bpf_map_delete_elem(bpf_map__fd(object->maps.session_rings), &maps->index);
	mapped_array_release(&maps->ids);
	if (maps->ring_positions)
		munmap(TAKE_PTR(maps->ring_positions), ring_positions_size());
	closep(&maps->ring_fd);
	maps->ring_fd = -1;
}

/* The page of the ring that holds each position. See Linux's kernel/bpf/ringbuf.c. */
enum ring_position {
	RING_CONSUMER,
	RING_PRODUCER,
};

static uint64_t ring_position(const struct session_maps *maps, enum ring_position which)
{
	const char *page = (const char *)maps->ring_positions + (size_t)which * getpagesize();

	return __atomic_load_n((const uint64_t *)page, __ATOMIC_ACQUIRE);
}

/*
 * Stacks get a share of the ring. Events don't count against it, so a flood of events can't hold up
 * the stacks that they refer to.
 */
static size_t size_within_share(struct session_maps *maps, struct bytes records)
{
	uint64_t consumed = MIN(ring_position(maps, RING_CONSUMER), maps->delivered_end);
	struct record_header header;
	size_t size;

	maps->unread = MIN(maps->unread, maps->delivered_end - consumed);
	for (size = 0; size < records.size; size += header.size) {
		uint64_t before = maps->unread + size;

		memcpy(&header, records.data + size, sizeof(header));
		if (before && before + header.size > maps->entry.event_room / 2)
			break;
	}
	return size;
}

size_t session_maps_deliver(struct session_maps *maps, struct bytes records)
{
	struct staging *staging = maps->kernel->staging;

	records.size = size_within_share(maps, records);
	if (!records.size)
		return 0;
	staging->session = maps->index;
	staging->size = records.size;
	staging->delivered = 0;
	memcpy(staging->bytes, records.data, records.size);
	/* If this fails nothing was delivered, and the caller tries again later. */
	kernel_run(maps->kernel->object->progs.deliver, NULL, 0);
	if (staging->delivered) {
		maps->unread += staging->delivered;
		maps->delivered_end = ring_position(maps, RING_PRODUCER);
	}
	return staging->delivered;
}

struct call_counters session_maps_counters(const struct session_maps *maps)
{
	struct call_counters sum = {0};

	for (uint32_t cpu = 0; cpu < maps->kernel->cpus; cpu++) {
		const volatile struct call_counters *counters = counters_on(maps, cpu);

#define ADD_COUNTER(name) sum.name += counters->name;
		CALL_COUNTERS(ADD_COUNTER)
#undef ADD_COUNTER
	}
	return sum;
}

uint32_t session_maps_find_id(const struct session_maps *maps, const __u64 hash[2])
{
	return ids_find(maps->ids.data, maps->entry.cell_mask, hash);
}

void session_maps_remember_id(struct session_maps *maps, const __u64 hash[2], uint32_t id)
{
	ids_insert(maps->ids.data, maps->entry.cell_mask, hash, id);
}

void session_maps_forget_id(struct session_maps *maps, const __u64 hash[2], uint32_t id)
{
	ids_remove(maps->ids.data, maps->entry.cell_mask, hash, id);
}

uint64_t session_maps_held(const struct session_maps *maps)
{
	return __atomic_load_n(&id_counter(maps)->held, __ATOMIC_RELAXED);
}

void session_maps_release_id(struct session_maps *maps)
{
	__atomic_fetch_sub(&id_counter(maps)->held, 1, __ATOMIC_RELAXED);
}

int session_maps_take_id(struct session_maps *maps)
{
	const struct record_shared *shared =
		(const void *)((const char *)maps->ids.data + session_maps_shared_offset(maps));
	struct record_ids *ids = id_counter(maps);
	uint64_t turn = 0;

	if (__atomic_fetch_add(&ids->held, 1, __ATOMIC_RELAXED) < maps->entry.max_stacks)
		turn = __atomic_fetch_add(&ids->next_id, 1, __ATOMIC_RELAXED);
	if (turn > RECORD_MAX_ID)
		turn = shared->spare_ids[turn % session_maps_spare_count(maps)] & RECORD_MAX_ID;
	if (!turn) {
		session_maps_release_id(maps);
		return -ENOSPC;
	}
	__atomic_fetch_add(
		&maps->kernel->call_counters[call_counters_index(0, maps->index)].new_stacks, 1,
		__ATOMIC_RELAXED);
	return (int)turn;
}
