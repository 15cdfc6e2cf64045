#include "daemon/worker/elf/elf_file.h"

#include <sys/param.h>
#include <sys/stat.h>

#include "bpf/abi/arch.h"

#define SCAN_BYTES (16 * KIB)
#define SEARCH_BYTES (64 * KIB)
#define MAX_DYNAMIC_ENTRIES 2048

static bool read_has_failed;

bool elf_file_take_read_failure(void)
{
	bool failed = read_has_failed;

	read_has_failed = false;
	return failed;
}

static int check_header(struct elf_file *file, struct elf_file *out)
{
	GElf_Ehdr header;

	if (!file->elf || !gelf_getehdr(file->elf, &header) ||
	    header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB ||
	    header.e_machine != ARCH_ELF_MACHINE ||
	    (header.e_type != ET_EXEC && header.e_type != ET_DYN && header.e_type != ET_REL)) {
		elf_file_close(file);
		return -ENOEXEC;
	}
	*out = *file;
	return 0;
}

int elf_file_open(int fd, struct elf_file *out)
{
	struct elf_file file = {.fd = fd};
	struct stat status;

	if (fstat(fd, &status) < 0)
		return -errno;
	elf_version(EV_CURRENT);
	file.size = status.st_size;
	errno = 0;
	file.elf = elf_begin(fd, ELF_C_READ, NULL);
	read_has_failed |= errno == EIO;
	return check_header(&file, out);
}

int elf_file_open_memory(struct buffer *memory, struct elf_file *out)
{
	struct elf_file file = {.fd = -1, .memory = *memory, .size = memory->size};

	*memory = (struct buffer){0};
	elf_version(EV_CURRENT);
	file.elf = elf_memory((char *)file.memory.data, file.size);
	return check_header(&file, out);
}

void elf_file_close(struct elf_file *file)
{
	elf_end(file->elf);
	buffer_release(&file->memory);
	*file = (struct elf_file){0};
}

bool elf_file_holds(const struct elf_file *file, struct extent extent)
{
	return extent.offset <= file->size && extent.size <= file->size - extent.offset;
}

int elf_file_read(const struct elf_file *file, uint64_t offset, void *out, size_t size)
{
	if (!elf_file_holds(file, (struct extent){offset, size}))
		return -ENODATA;
	if (file->memory.data) {
		memcpy(out, file->memory.data + offset, size);
		return 0;
	}
	for (size_t done = 0; done < size;) {
		ssize_t n =
			pread(file->fd, (char *)out + done, size - done, (off_t)(offset + done));

		if (n == 0)
			return -ENODATA;
		if (n < 0 && errno != EINTR) {
			read_has_failed = true;
			return -errno;
		}
		done += MAX(n, 0);
	}
	return 0;
}

size_t elf_file_read_some(const struct elf_file *file, struct extent extent, uint64_t at, void *out,
			  size_t size)
{
	if (at >= extent.size)
		return 0;
	size = MIN(size, extent.size - at);
	return elf_file_read(file, extent.offset + at, out, size) < 0 ? 0 : size;
}

bool elf_file_read_entry(const struct elf_file *file, struct extent table, uint64_t index,
			 void *out, size_t size)
{
	return index < table.size / size &&
	       elf_file_read(file, table.offset + index * size, out, size) == 0;
}

int elf_file_scan(const struct elf_file *file, struct extent table, size_t entry_size,
		  int (*visit)(void *ctx, const void *entry, uint64_t index), void *ctx)
{
	_Alignas(uint64_t) uint8_t chunk[SCAN_BYTES];
	uint64_t count = elf_file_holds(file, table) ? table.size / entry_size : 0;

	for (uint64_t first = 0; first < count;) {
		size_t n = MIN(count - first, sizeof(chunk) / entry_size);
		int r = elf_file_read(file, table.offset + first * entry_size, chunk,
				      n * entry_size);

		for (size_t i = 0; i < n && r == 0; i++)
			r = visit(ctx, chunk + i * entry_size, first + i);
		if (r != 0)
			return r;
		first += n;
	}
	return 0;
}

struct extent elf_file_search(const struct elf_file *file, struct extent extent, const char *text,
			      size_t length)
{
	char piece[SEARCH_BYTES];

	for (uint64_t at = 0;; at += sizeof(piece) - length) {
		size_t size = elf_file_read_some(file, extent, at, piece, sizeof(piece));
		const char *found = memmem(piece, size, text, length);

		if (found) {
			at += found - piece;
			return (struct extent){extent.offset + at, extent.size - at};
		}
		if (size < sizeof(piece))
			return (struct extent){0};
	}
}

bool elf_file_section_at(const struct elf_file *file, size_t index, GElf_Shdr *out)
{
	return gelf_getshdr(elf_getscn(file->elf, index), out) != NULL;
}

const char *elf_file_next_section(const struct elf_file *file, size_t *index, GElf_Shdr *out)
{
	const char *name = NULL;
	size_t names;

	if (!elf_file_section_at(file, ++*index, out))
		return NULL;
	if (elf_getshdrstrndx(file->elf, &names) == 0)
		name = elf_strptr(file->elf, names, out->sh_name);
	return name ? name : "";
}

bool elf_file_next_segment(const struct elf_file *file, uint32_t type, size_t *index,
			   GElf_Phdr *out)
{
	while (gelf_getphdr(file->elf, (int)(*index)++, out))
		if (out->p_type == type)
			return true;
	return false;
}

bool elf_file_section_of_type(const struct elf_file *file, uint32_t type, GElf_Shdr *out)
{
	for (size_t i = 1; elf_file_section_at(file, i, out); i++)
		if (out->sh_type == type)
			return true;
	return false;
}

struct extent elf_section_extent(const GElf_Shdr *section)
{
	if (section->sh_type == SHT_NOBITS)
		return (struct extent){0};
	return (struct extent){section->sh_offset, section->sh_size};
}

bool elf_file_section_of_name(const struct elf_file *file, const char *name, GElf_Shdr *out)
{
	const char *found;

	for (size_t i = 0; (found = elf_file_next_section(file, &i, out));)
		if (strcmp(found, name) == 0)
			return true;
	return false;
}

struct extent elf_file_section_named(const struct elf_file *file, const char *name)
{
	GElf_Shdr section;

	return elf_file_section_of_name(file, name, &section) ? elf_section_extent(&section)
							      : (struct extent){0};
}

struct extent elf_file_extent_at(const struct elf_file *file, uint64_t address)
{
	GElf_Phdr segment;

	for (size_t i = 0; elf_file_next_segment(file, PT_LOAD, &i, &segment);) {
		uint64_t at = address - segment.p_vaddr;

		if (at < segment.p_filesz)
			return (struct extent){segment.p_offset + at, segment.p_filesz - at};
	}
	return (struct extent){0};
}

size_t elf_file_read_at(const struct elf_file *file, uint64_t address, void *out, size_t size)
{
	return elf_file_read_some(file, elf_file_extent_at(file, address), 0, out, size);
}

uint64_t elf_file_dynamic_value(const struct elf_file *file, int64_t tag)
{
	Elf64_Dyn entries[MAX_DYNAMIC_ENTRIES];
	GElf_Phdr segment;
	size_t size = 0;

	if (elf_file_next_segment(file, PT_DYNAMIC, &(size_t){0}, &segment))
		size = elf_file_read_some(file, (struct extent){segment.p_offset, segment.p_filesz},
					  0, entries, sizeof(entries));
	for (size_t i = 0; i < size / sizeof(*entries) && entries[i].d_tag != DT_NULL; i++)
		if (entries[i].d_tag == tag)
			return entries[i].d_un.d_val;
	return 0;
}

struct extent elf_file_dynamic_extent(const struct elf_file *file, int64_t tag, uint64_t size)
{
	uint64_t address = elf_file_dynamic_value(file, tag);
	struct extent extent = elf_file_extent_at(file, address);

	extent.size = address ? MIN(extent.size, size) : 0;
	return extent;
}

static bool is_relative(const Elf64_Rela *relocation)
{
	uint32_t type = ELF64_R_TYPE(relocation->r_info);

	return type == R_X86_64_RELATIVE || type == R_AARCH64_RELATIVE;
}

/*
 * lld leaves a relocated word as 0, and GNU ld for arm64 leaves out its addend. Both list the
 * relative relocations first, by address.
 */
uint64_t elf_file_relocated_word(const struct elf_file *file, struct extent relocations,
				 uint64_t address)
{
	uint64_t low = 0, high = relocations.size / sizeof(Elf64_Rela), word = 0;

	while (low < high) {
		uint64_t middle = low + (high - low) / 2;
		Elf64_Rela entry;

		if (!elf_file_read_entry(file, relocations, middle, &entry, sizeof(entry)))
			break;
		if (!is_relative(&entry) || entry.r_offset > address)
			high = middle;
		else if (entry.r_offset < address)
			low = middle + 1;
		else
			return entry.r_addend;
	}
	elf_file_read_at(file, address, &word, sizeof(word));
	return word;
}

struct extent elf_file_relocations(const struct elf_file *file)
{
	return elf_file_dynamic_extent(file, DT_RELA, elf_file_dynamic_value(file, DT_RELASZ));
}

uint64_t elf_file_pointer_at(const struct elf_file *file, uint64_t address)
{
	return elf_file_relocated_word(file, elf_file_relocations(file), address);
}
