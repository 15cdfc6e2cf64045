/* Finds a USDT probe's sites in the notes that <sys/sdt.h> leaves in a file. */
#include "client/cli/probe/usdt.h"

#include "client/cli/base/message.h"
#include "client/cli/probe/kinds.h"

#define NT_STAPSDT 3

struct note {
	struct {
		uint64_t site;
		uint64_t base; /* where .stapsdt.base was at link time */
		uint64_t semaphore;
	} addresses;
	const char *provider;
	const char *name;
	const char *arguments;
};

static bool parse_note(const char *bytes, size_t size, struct note *note)
{
	const char **strings[] = {&note->provider, &note->name, &note->arguments};
	size_t at = sizeof(note->addresses);

	for (size_t i = 0; i < ARRAY_SIZE(strings); i++) {
		if (at >= size || !memchr(bytes + at, '\0', size - at))
			return false;
		*strings[i] = bytes + at;
		at += strlen(bytes + at) + 1;
	}
	memcpy(&note->addresses, bytes, sizeof(note->addresses));
	return true;
}

static bool next_note(Elf_Data *notes, size_t *at, struct note *note)
{
	size_t name_at, body_at;
	GElf_Nhdr header;

	while ((*at = gelf_getnote(notes, *at, &header, &name_at, &body_at)))
		if (header.n_type == NT_STAPSDT &&
		    parse_note((char *)notes->d_buf + body_at, header.n_descsz, note))
			return true;
	return false;
}

bool usdt_exists(const struct elf_file *file, const char *provider, const char *name)
{
	GElf_Shdr header;
	Elf_Data *notes = elf_file_section(file, SHT_NOTE, ".note.stapsdt", &header);
	struct note note;

	for (size_t at = 0; notes && next_note(notes, &at, &note);)
		if (streq(note.provider, provider) && streq(note.name, name))
			return true;
	return false;
}

/* Each argument is written SIZE@PLACE. */
static int count_arguments(const char *arguments)
{
	int count = 0;

	for (; *arguments; arguments++)
		count += *arguments == '@';
	return count;
}

static int add_note(struct probe *probe, const struct note *note)
{
	uint64_t semaphore = note->addresses.semaphore;
	uint64_t shift = 0;
	GElf_Shdr base;

	if (probe->provider && !streq(probe->provider, note->provider))
		return fail(-EINVAL,
			    "both %s and %s have a probe '%s'; write usdt:PATH:PROVIDER:%s",
			    probe->provider, note->provider, note->name, note->name);
	probe->provider = note->provider;
	if (probe->value >= count_arguments(note->arguments))
		return fail(-EINVAL, "%s:%s has no arg%d; it has %d, counted from arg0",
			    note->provider, note->name, probe->value,
			    count_arguments(note->arguments));
	/* Prelinking moves the sections but leaves the notes as they were. */
	if (elf_file_section(&probe->file, SHT_PROGBITS, ".stapsdt.base", &base) &&
	    note->addresses.base)
		shift = base.sh_addr - note->addresses.base;
	return probe_add_site(probe, note->addresses.site + shift,
			      semaphore ? semaphore + shift : 0);
}

int usdt_resolve(struct probe *probe)
{
	const struct probe_spec *spec = &probe->spec;
	GElf_Shdr header;
	Elf_Data *notes = elf_file_section(&probe->file, SHT_NOTE, ".note.stapsdt", &header);
	struct note note;

	if (probe->value == PROBE_VALUE_RETVAL)
		return fail(-EINVAL, "a USDT probe has no return value; use --value argN");
	if (!notes)
		return fail(-ENOENT, "%s has no USDT probes; use a uprobe", probe->file.path);
	for (size_t at = 0; next_note(notes, &at, &note);) {
		if (streq(note.name, spec->name) &&
		    (!spec->group || streq(note.provider, spec->group)) &&
		    add_note(probe, &note) < 0)
			return -EINVAL;
	}
	if (!probe->site_count)
		return fail(-ENOENT, "%s has no USDT probe %s%s%s; 'readelf -n' lists its probes",
			    probe->file.path, spec->group ?: "", spec->group ? ":" : "",
			    spec->name);
	probe->value_at = probe->value;
	return 0;
}
