/* Recognises BEAM by the functions that it exports to NIFs, and names its frames. */
#include "daemon/base/utf8.h"
#include "daemon/worker/elf/symbol_table.h"
#include "daemon/worker/runtimes/beam/machine.h"
#include "daemon/worker/runtimes/interpreter/binary.h"
#include "daemon/worker/runtimes/interpreter/interpreter.h"

/* erts_system_version in erl_bif_info.c: the release, and later this, and then the flavour. */
#define BANNER_START "Erlang/OTP "
#define BANNER_MIDDLE "] [source"
#define BANNER_SIZE 512

/* The JIT, with Erlang's stack as the native one. */
#define READABLE_FLAVOUR "[jit:ns"

static const char *const symbol_names[BEAM_SYMBOLS] = {
	[BEAM_GET_ATOM_LENGTH] = "enif_get_atom_length",
	[BEAM_THREAD_TYPE] = "enif_thread_type",
	[BEAM_LOOKUP_FUNCTION] = "erts_lookup_function_info",
};

/* From the thread functions in erl_process.c. */
static const char *const last_words[BEAM_SCHEDULER_KINDS] = {
	"Scheduler thread number %beu terminated",
	"Dirty CPU scheduler thread number %beu terminated",
	"Dirty I/O scheduler thread number %beu terminated",
};

/* The address of the first place from `from` on that has a text, or 0. */
static uint64_t find_text(const struct elf_file *file, const char *text, uint64_t from)
{
	GElf_Phdr segment;

	for (size_t i = 0; elf_file_next_segment(file, PT_LOAD, &i, &segment);) {
		uint64_t start = from > segment.p_vaddr ? from : segment.p_vaddr;
		struct extent all = elf_file_extent_at(file, start);
		struct extent rest = elf_file_search(file, all, text, strlen(text));

		if (rest.size)
			return start + (rest.offset - all.offset);
	}
	return 0;
}

/* Writes the release into the info, and returns whether the flavour can be read. */
static bool read_banner(const struct elf_file *file, struct runtime_info *info)
{
	uint64_t address = 0;

	for (int tries = 0; tries < 16; tries++) {
		char banner[BANNER_SIZE] = "";
		const char *release = banner + strlen(BANNER_START);

		address = find_text(file, BANNER_START, address + 1);
		if (!address)
			break;
		elf_file_read_at(file, address, banner, sizeof(banner) - 1);
		if (!strstr(banner, BANNER_MIDDLE))
			continue;
		(void)snprintf(info->version, sizeof(info->version), "%.*s",
			       (int)strspn(release, "0123456789"), release);
		return strstr(banner, READABLE_FLAVOUR);
	}
	return false;
}

static bool find_last_words(const struct elf_file *file, struct beam_anchors *anchors)
{
	for (size_t i = 0; i < BEAM_SCHEDULER_KINDS; i++) {
		anchors->last_words[i] = find_text(file, last_words[i], 0);
		if (!anchors->last_words[i])
			return false;
	}
	return true;
}

static bool recognize(const struct elf_file *file, struct runtime_info *info)
{
	struct beam_anchors anchors;
	struct beam_info beam = {0};

	if (!symbols_find(file, symbol_names, BEAM_SYMBOLS, anchors.symbols))
		return false;
	info->supported = read_banner(file, info) && interpreter_uses_glibc(file) &&
			  find_last_words(file, &anchors) &&
			  beam_read_machine_code(file, &anchors, &beam, info);
	/* A library that stands in for the emulator in tests of NIFs has no release. */
	if (!*info->version)
		return false;
	info->jit_code_role = info->supported ? BEAM_ROLE_GENERATED : RUNTIME_ROLE_UNSUPPORTED;
	memcpy(info->data, &beam, sizeof(beam));
	return true;
}

/*
 * The list's first cell is its last in memory. `out` has room for INTERPRETER_MAX_TEXT bytes, one
 * more character and the mark of a cut.
 */
static void decode_list(struct interpreter_table list, char *out)
{
	size_t left = list.is_cut ? 0 : list.bytes.size / sizeof(struct beam_cell);
	struct beam_cell cell = {0};
	char *end = out;

	while (left && end - out < INTERPRETER_MAX_TEXT) {
		memcpy(&cell, list.bytes.data + --left * sizeof(cell), sizeof(cell));
		end = utf8_put(end, cell.head >> BEAM_SMALL_BITS);
	}
	if ((cell.tail & BEAM_TAG_MASK) == BEAM_TAG_LIST)
		end = mempcpy(end, CUT_MARK, strlen(CUT_MARK));
	*end = '\0';
}

static int name_code(struct interpreter_frame *frame, const struct object_names **out)
{
	char file[INTERPRETER_MAX_TEXT + sizeof(uint32_t) + sizeof(CUT_MARK)];
	struct interpreter_code code = frame->code;
	CLEANUP(freep) char *name = NULL;

	/* An atom can be empty. */
	if (asprintf(&name, "%s/%u", code.name ?: "", code.traits) < 0) {
		name = NULL;
		return -ENOMEM;
	}
	decode_list(code.lines, file);
	code.name = name;
	code.file = *file ? file : NULL;
	return interpreter_name(&code, ":", frame->detail, out);
}

const struct runtime_reader beam_reader = {
	.product = "Erlang/OTP",
	.recognize = recognize,
	.inspector = &interpreter_inspector,
	.name_code = name_code,
};
