#include "daemon/worker/runtimes/python/description.h"

#include "daemon/worker/elf/symbol_table.h"
#include "daemon/worker/runtimes/interpreter/machine_code.h"
#include "daemon/worker/runtimes/python/code_type.h"

#define COOKIE "xdebugpy"
#define WORD sizeof(uint64_t)

/* 3.15 has under 120. */
#define MAX_NUMBERS 512

/* The oldest version that has a description. BPF treats all the later ones alike. */
#define FIRST_MINOR 13

/* As a PY_VERSION_HEX, the oldest version that describes its asyncio tasks. */
#define FIRST_WITH_TASKS 0x030e0000

/* Has been the lowest value of an entry frame's `owner` since there are such frames. */
#define ENTRY_OWNER 3

#define MAX_GETTER_SIZE 128

/* One of the strings that are part of _PyRuntime. */
#define STATIC_STRING "<module>"

/* What each section starts with, in every release so far. */
struct head {
	char cookie[8];
	uint64_t version, free_threaded;
	uint64_t runtime_size, finalizing, interpreters;
	uint64_t interpreter_size, id, next, threads;
};

struct thread_section {
	uint64_t size, previous, next, interpreter, frame, later;
};

/* Comes later in the same section. */
struct thread_ids {
	uint64_t id, native_id, chunk, status;
};

struct frame_section {
	uint64_t size, previous, code, instruction, locals, owner;
	uint64_t stack, copy_index; /* from 3.14 */
};

struct code_section {
	uint64_t size, file, name, qualified_name, lines, first_line;
};

/* Each of these two is a pair of sections. */
struct object_sections {
	uint64_t size, type;
	uint64_t type_size, type_name;
};

struct text_sections {
	uint64_t bytes_size, bytes_length, bytes_data;
	uint64_t size, state, length, ascii_data;
};

/* Comes later in the interpreter's section. */
struct interpreter_dicts {
	uint64_t modules, sys, builtins;
};

/* From 3.14. */
struct generator_section {
	uint64_t size, name, frame, state;
};

struct description {
	const struct elf_file *file;
	const struct python_info *info;
	struct python_layout layout;
	union {
		struct head head;
		uint64_t numbers[MAX_NUMBERS + sizeof(struct head) / WORD]; /* ends in zeros */
	};
	size_t at; /* where the search goes on */
	const struct frame_section *frame;
	const struct object_sections *object;
};

/* Moves to the next place that `take` accepts. That sets the members of the layout that it has. */
static bool find(struct description *it, bool (*take)(struct python_layout *, const void *))
{
	for (; it->at < MAX_NUMBERS; it->at++) {
		if (take(&it->layout, &it->numbers[it->at]))
			return true;
	}
	return false;
}

static bool is_word_in(uint64_t offset, uint64_t size)
{
	return offset % WORD == 0 && offset < size && size <= UINT32_MAX;
}

/* BPF copies no more of a thread's state, frame or object. */
static bool is_in_reach(uint64_t offset)
{
	return is_word_in(offset, PYTHON_STRUCT_SIZE);
}

static bool take_head(struct python_layout *layout, const struct head *head)
{
	layout->minor = FIRST_MINOR;
	layout->runtime_interpreters = head->interpreters;
	layout->interpreter_next = head->next;
	layout->interpreter_threads = head->threads;
	return is_word_in(head->interpreters, head->runtime_size) && head->interpreters &&
	       is_word_in(head->next, head->interpreter_size) &&
	       is_word_in(head->threads, head->interpreter_size) && head->next < head->threads;
}

static bool take_thread(struct python_layout *layout, const void *numbers)
{
	const struct thread_section *thread = numbers;

	layout->thread_next = thread->next;
	layout->thread_frame = thread->frame;
	return !thread->previous && thread->next == WORD && thread->interpreter == 2 * WORD &&
	       thread->frame > thread->interpreter && thread->frame < thread->later &&
	       thread->later < thread->size && is_in_reach(thread->frame);
}

static bool take_thread_ids(struct python_layout *layout, const void *numbers)
{
	const struct thread_ids *ids = numbers;

	layout->thread_id = ids->id;
	return is_in_reach(ids->id) && ids->id > layout->thread_frame &&
	       ids->native_id == ids->id + WORD && ids->chunk > ids->native_id &&
	       ids->status < layout->thread_frame;
}

static bool take_frame(struct python_layout *layout, const void *numbers)
{
	const struct frame_section *frame = numbers;

	layout->frame_code = frame->code;
	layout->frame_previous = frame->previous;
	layout->frame_instruction = frame->instruction;
	layout->frame_owner = frame->owner;
	layout->frame_copy_index = frame->copy_index;
	layout->entry_owner = ENTRY_OWNER;
	return is_in_reach(frame->locals) && frame->size == frame->locals + WORD &&
	       is_word_in(frame->code, frame->previous) &&
	       is_word_in(frame->previous, frame->instruction) &&
	       is_word_in(frame->instruction, frame->owner) && frame->owner < frame->locals;
}

/* The layout has these offsets already, from the type of code objects. */
static bool take_code(struct python_layout *layout, const void *numbers)
{
	const struct code_section *code = numbers;

	return code->file == layout->code_file && code->qualified_name == layout->code_name &&
	       code->lines == layout->code_lines && code->first_line == layout->code_first_line;
}

/* The pointer to the threads' copies of the bytecode, if there is one, comes just before that. */
static bool take_bytecode(struct python_layout *layout, const void *numbers)
{
	const uint64_t *offsets = numbers;

	layout->code_copies = offsets[1] == offsets[0] - WORD ? offsets[1] : 0;
	return offsets[0] == layout->code_size;
}

static bool take_object(struct python_layout *layout, const void *numbers)
{
	const struct object_sections *object = numbers;

	layout->object_type = object->type;
	return object->type && is_in_reach(object->type) && object->size == object->type + WORD &&
	       object->type_name == object->size + WORD && object->type_size > object->type_name;
}

/* A string that is not compact has one more word than a compact one: the pointer to its data. */
static bool take_texts(struct python_layout *layout, const void *numbers)
{
	const struct text_sections *text = numbers;
	uint64_t header = layout->object_type + WORD;

	layout->bytes_size = text->bytes_length;
	layout->bytes_data = text->bytes_data;
	layout->string_length = text->length;
	layout->string_state = text->state;
	layout->string_ascii_data = text->ascii_data;
	layout->string_compact_data = text->size - WORD;
	return text->bytes_length == header && text->bytes_data > header &&
	       is_word_in(text->bytes_data, PYTHON_TEXT_VIEW) &&
	       text->bytes_size == text->bytes_data + WORD && text->length == header &&
	       is_word_in(text->size, PYTHON_TEXT_VIEW) &&
	       is_word_in(text->ascii_data, text->size) &&
	       is_word_in(text->state, text->ascii_data) && text->state > header;
}

/* Tries the layout on a real string. That also shows where the bits of its state are. */
static bool check_static_string(struct description *it)
{
	struct extent runtime = elf_file_extent_at(it->file, it->info->runtime);
	struct extent text =
		elf_file_search(it->file, runtime, STATIC_STRING, sizeof(STATIC_STRING));
	struct python_layout *layout = &it->layout;
	uint64_t start = text.offset - layout->string_ascii_data, length;
	uint32_t state;

	if (!text.size ||
	    elf_file_read(it->file, start + layout->string_length, &length, sizeof(length)) < 0 ||
	    elf_file_read(it->file, start + layout->string_state, &state, sizeof(state)) < 0 ||
	    length != strlen(STATIC_STRING) || !state)
		return false;
	layout->string_kind_shift = __builtin_ctz(state);
	return (state >> layout->string_kind_shift &
		(PYTHON_STRING_KIND | PYTHON_STRING_COMPACT | PYTHON_STRING_ASCII)) ==
	       (1 | PYTHON_STRING_COMPACT | PYTHON_STRING_ASCII);
}

/* Only a free-threaded build has copies of the bytecode, and before 3.14 none has. */
static bool check_copies(struct python_layout *layout)
{
	if (layout->frame_copy_index <= layout->frame_instruction ||
	    layout->frame_copy_index >= layout->frame_owner)
		layout->frame_copy_index = 0;
	return !layout->frame_copy_index == !layout->code_copies;
}

/* The section of code objects is read last, since checking it takes the layout of any object. */
static bool read_sections(struct description *it)
{
	size_t frame;

	it->at = sizeof(it->head) / WORD;
	if (!take_head(&it->layout, &it->head) || !find(it, take_thread) ||
	    !find(it, take_thread_ids) || !find(it, take_frame))
		return false;
	frame = it->at;
	it->frame = (const void *)&it->numbers[frame];
	if (!find(it, take_object))
		return false;
	it->object = (const void *)&it->numbers[it->at];
	if (!find(it, take_texts))
		return false;
	it->at = frame;
	return python_read_code_type(it->file, it->info->code_type, &it->layout) &&
	       find(it, take_code) && find(it, take_bytecode);
}

static bool take_dicts(struct python_layout *layout, const void *numbers)
{
	const struct interpreter_dicts *dicts = numbers;

	return dicts->sys > layout->interpreter_threads && dicts->builtins == dicts->sys + WORD &&
	       dicts->modules > dicts->builtins;
}

/* The state is a byte just before the frame. */
static bool take_generator(struct python_layout *layout, const void *numbers)
{
	const struct generator_section *generator = numbers;

	return generator->name == layout->object_type + 2 * WORD && is_in_reach(generator->frame) &&
	       generator->state > generator->name && generator->state < generator->frame &&
	       generator->state + WORD > generator->frame && generator->size > generator->frame;
}

static void read_heap_layout(struct description *it, struct python_heap_layout *out)
{
	const struct generator_section *generator;

	it->at = sizeof(it->head) / WORD;
	if (!find(it, take_dicts) || !is_word_in(it->numbers[it->at], it->head.interpreter_size))
		return;
	*out = (struct python_heap_layout){.version = it->head.version,
					   .is_free_threaded = it->head.free_threaded,
					   .interpreter_size = it->head.interpreter_size,
					   .interpreter_modules = it->numbers[it->at],
					   .type_size = it->object->type_size};
	if (out->version < FIRST_WITH_TASKS || !find(it, take_generator))
		return;
	generator = (const void *)&it->numbers[it->at];
	if (generator->size != generator->frame + it->frame->size ||
	    !is_word_in(it->frame->stack, it->frame->locals))
		return;
	out->frame_stack = it->frame->stack;
	out->generator_frame = generator->frame;
	out->generator_state = generator->state;
}

/* From 3.15 this function only returns the variable, and before that it reads none. */
static bool find_variable(const struct elf_file *file, struct interpreter_tls *out)
{
	static const char *const name = "PyGILState_GetThisThreadState";
	uint8_t code[MAX_GETTER_SIZE];
	Elf64_Sym getter;
	size_t size;

	if (!symbols_find(file, &name, 1, &getter) || getter.st_size > sizeof(code))
		return false;
	size = elf_file_read_at(file, getter.st_value, code, getter.st_size);
	return machine_find_tls((struct machine_function){{code, size}, getter.st_value}, out);
}

bool python_has_description(const struct elf_file *file, uint64_t runtime)
{
	struct head head;

	return runtime && elf_file_read_at(file, runtime, &head, sizeof(head)) == sizeof(head) &&
	       memcmp(head.cookie, COOKIE, sizeof(head.cookie)) == 0;
}

bool python_read_description(const struct elf_file *file, struct python_info *info,
			     struct python_heap_layout *heap)
{
	struct description it = {.file = file, .info = info};

	elf_file_read_at(file, info->runtime, it.numbers, MAX_NUMBERS * WORD);
	if (!read_sections(&it) || !check_copies(&it.layout) || !check_static_string(&it))
		return false;
	info->layout = it.layout;
	info->has_variable = find_variable(file, &info->variable);
	read_heap_layout(&it, heap);
	return true;
}
