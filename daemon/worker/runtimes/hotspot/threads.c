/*
 * A name is a String in the thread's java.lang.Thread. The two classes say where their fields are:
 * see src/hotspot/share/oops/fieldInfo.hpp in OpenJDK.
 */
#include "daemon/worker/runtimes/hotspot/threads.h"

#include <stdio.h>
#include <sys/param.h>

#include "bpf/runtimes/hotspot/references.h"
#include "daemon/base/utf8.h"
#include "daemon/worker/runtimes/hotspot/vm.h"

#define MAX_FIELDS 256
#define MAX_THREADS (1 << 22)
#define MAX_NAME 256 /* characters */
#define TRIES 3

#define METADATA_ARRAY_DATA 4 /* it follows the length */
#define ACCESS_STATIC 8

/* Up to JDK 20 a field is six 16-bit numbers. Its offset has a tag in the two lowest bits. */
enum {
	PLAIN_ACCESS,
	PLAIN_NAME,
	PLAIN_OFFSET = 4,
	PLAIN_SLOTS = 6
};

/* Later it is five compressed numbers, and one more for each of these flags in the last. */
enum {
	STREAM_NAME,
	STREAM_OFFSET = 2,
	STREAM_ACCESS,
	STREAM_FLAGS,
	STREAM_NUMBERS
};
#define STREAM_HAS_MORE 0x15

struct field {
	uint32_t name, offset, access;
};

struct name_layout {
	uint32_t name;		/* in a Thread */
	uint32_t value, coder;	/* in a String */
	uint32_t length, bytes; /* in an array */
};

static __u64 hotspot_peek(const void *memory, __u64 address)
{
	return memory_word(memory, address);
}

static struct field next_field(const struct jvm *jvm, __u64 *at)
{
	uint32_t numbers[STREAM_NUMBERS + 3];
	uint16_t slots[PLAIN_SLOTS] = {0};

	if (vm_has(&jvm->tables, VM_PLAIN_FIELDS)) {
		memory_read(jvm->memory, *at, slots, sizeof(slots));
		*at += sizeof(slots);
		return (struct field){slots[PLAIN_NAME], slots[PLAIN_OFFSET] >> 2,
				      slots[PLAIN_ACCESS]};
	}
	for (int i = 0, count = STREAM_NUMBERS; i < count; i++) {
		numbers[i] =
			hotspot_decode_number(&jvm->info.scope, memory_word(jvm->memory, *at), at);
		count += i == STREAM_FLAGS ? __builtin_popcount(numbers[i] & STREAM_HAS_MORE) : 0;
	}
	return (struct field){numbers[STREAM_NAME], numbers[STREAM_OFFSET], numbers[STREAM_ACCESS]};
}

static bool has_name(const struct jvm *jvm, uint64_t pool, struct field field, const char *name)
{
	uint64_t symbol = memory_word(jvm->memory, pool + jvm->tables.sizes[VM_TYPE_ConstantPool] +
							   field.name * sizeof(uint64_t));
	char text[16];

	return jvm_read(jvm, symbol, VM_SYMBOL_LENGTH) == strlen(name) &&
	       memory_read(jvm->memory, symbol + jvm_offset(jvm, VM_SYMBOL_BODY), text,
			   strlen(name)) &&
	       !memcmp(text, name, strlen(name));
}

/* The offset of a field of a class's objects, or without a `name` of the first. 0 for none. */
static uint32_t find_field(const struct jvm *jvm, enum vm_field_id class_id, const char *name)
{
	bool is_plain = vm_has(&jvm->tables, VM_PLAIN_FIELDS);
	uint64_t class = jvm_read(jvm, 0, class_id), pool = jvm_read(jvm, class, VM_CLASS_POOL);
	__u64 at = jvm_read(jvm, class, is_plain ? VM_PLAIN_FIELDS : VM_FIELD_STREAM) +
		   METADATA_ARRAY_DATA;
	uint32_t count = jvm_read(jvm, class, VM_FIELD_COUNT), found = 0;

	/* The stream starts with the numbers of declared and of injected fields. */
	if (!is_plain) {
		count = hotspot_decode_number(&jvm->info.scope, memory_word(jvm->memory, at), &at);
		hotspot_decode_number(&jvm->info.scope, memory_word(jvm->memory, at), &at);
	}
	for (count = MIN(count, MAX_FIELDS); count; count--) {
		struct field field = next_field(jvm, &at);

		if (!(field.access & ACCESS_STATIC) && (!found || field.offset < found) &&
		    (!name || has_name(jvm, pool, field, name)))
			found = field.offset;
	}
	return found;
}

/* An array's length follows the header, as a String's first field does. */
static bool find_layout(const struct jvm *jvm, struct name_layout *layout)
{
	const uint64_t first_unaligned = 23;

	*layout = (struct name_layout){
		.name = find_field(jvm, VM_THREAD_CLASS, "name"),
		.value = find_field(jvm, VM_STRING_CLASS, "value"),
		.coder = find_field(jvm, VM_STRING_CLASS, "coder"),
		.length = find_field(jvm, VM_STRING_CLASS, NULL),
	};
	layout->bytes = layout->length + sizeof(uint32_t);
	if (jvm_read(jvm, 0, VM_MAJOR) < first_unaligned)
		layout->bytes = roundup(layout->bytes, sizeof(uint64_t));
	return layout->name && layout->value && layout->coder;
}

/* Gives the array with a thread's name, or 0. */
static uint64_t find_text(const struct jvm *jvm, const struct name_layout *layout, uint64_t thread,
			  bool *is_wide)
{
	uint64_t object = jvm_read(jvm, thread, VM_THREAD_OBJECT), string;

	if (vm_has(&jvm->tables, VM_THREAD_LIST))
		object = jvm_read(jvm, object, VM_HANDLE);
	object = hotspot_resolve(jvm->memory, &jvm->info, object);
	string = object ? hotspot_follow(jvm->memory, &jvm->info, object + layout->name) : 0;
	*is_wide = memory_number(jvm->memory, string + layout->coder, 1);
	return string ? hotspot_follow(jvm->memory, &jvm->info, string + layout->value) : 0;
}

static void convert(const uint8_t *bytes, size_t count, bool is_wide, char *out)
{
	uint16_t units[MAX_NAME + 1] = {0};

	for (size_t i = 0; i < MIN(count, MAX_NAME); i++)
		units[i] = is_wide ? bytes[2 * i] | bytes[2 * i + 1] << 8 : bytes[i];
	for (size_t i = 0; i < MIN(count, MAX_NAME); i++) {
		uint32_t pair = utf16_join(units[i], units[i + 1]);

		out = utf8_put(out, pair ?: units[i]);
		i += pair != 0;
	}
	snprintf(out, sizeof(CUT_MARK), "%s", count > MAX_NAME ? CUT_MARK : "");
}

/* The collector may move the objects meanwhile, and then they are found elsewhere afterwards. */
static int name_thread(const struct jvm *jvm, const struct name_layout *layout, uint64_t thread,
		       struct roster *roster)
{
	uint64_t os_thread = jvm_read(jvm, thread, VM_OS_THREAD);
	uint32_t tid = jvm_read(jvm, os_thread, VM_THREAD_ID);
	char name[3 * MAX_NAME + sizeof(CUT_MARK)];
	uint8_t bytes[2 * MAX_NAME];

	for (int i = 0; tid && i < TRIES; i++) {
		bool is_wide, is_still_wide;
		uint64_t text = find_text(jvm, layout, thread, &is_wide);
		size_t size = memory_number(jvm->memory, text + layout->length, sizeof(uint32_t));

		if (size &&
		    memory_read(jvm->memory, text + layout->bytes, bytes,
				MIN(size, sizeof(bytes))) &&
		    find_text(jvm, layout, thread, &is_still_wide) == text &&
		    is_wide == is_still_wide &&
		    (uint32_t)jvm_read(jvm, jvm_read(jvm, thread, VM_OS_THREAD), VM_THREAD_ID) ==
			    tid) {
			convert(bytes, size >> is_wide, is_wide, name);
			return roster_name_thread(roster, tid, name);
		}
	}
	return 0;
}

/* JDK 11 links its threads. Later VMs have an array of them, and a handle for each one's object. */
int jvm_list_threads(void *state, const struct memory *memory,
		     const struct inspected_process *process UNUSED, struct roster *roster)
{
	struct jvm *jvm = state;
	struct name_layout layout;
	uint64_t list, threads, thread;
	uint32_t count;
	int r = 0;

	jvm->memory = memory;
	jvm->info.chunk.oop_size =
		memory_number(memory, jvm->tables.flags[VM_FLAG_UseCompressedOops], 1)
			? sizeof(uint32_t)
			: sizeof(uint64_t);
	if (!find_layout(jvm, &layout))
		return -ENOTSUP;
	list = jvm_read(jvm, 0, VM_THREAD_LIST);
	threads = jvm_read(jvm, list, VM_LIST_THREADS);
	count = list ? jvm_read(jvm, list, VM_LIST_LENGTH) : jvm_read(jvm, 0, VM_THREADS);
	thread = jvm_read(jvm, 0, VM_FIRST_THREAD);
	for (uint64_t i = 0; r == 0 && i < MIN(count, MAX_THREADS) && (list || thread); i++) {
		if (list)
			thread = memory_word(memory, threads + i * sizeof(thread));
		r = name_thread(jvm, &layout, thread, roster);
		thread = jvm_read(jvm, thread, VM_NEXT_THREAD);
	}
	return r;
}
