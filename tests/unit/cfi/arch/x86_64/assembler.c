#include "tests/unit/cfi/arch/x86_64/assembler.h"

#include <elf.h>
#include <sys/mman.h>

#define OR(value, usual) ((value) ? (value) : (usual))

void put_bytes(struct buffer *buffer, struct bytes bytes)
{
	assert_int_equal(buffer_append(buffer, bytes.data, bytes.size), 0);
}

void put_number(struct buffer *buffer, uint64_t value, size_t size)
{
	put_bytes(buffer, (struct bytes){(const uint8_t *)&value, size});
}

void put_uleb(struct buffer *buffer, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		put_number(buffer, value | 0x80, 1);
	put_number(buffer, value, 1);
}

void put_sleb(struct buffer *buffer, int64_t value)
{
	for (; value >= 0x40 || value < -0x40; value >>= 7)
		put_number(buffer, (uint64_t)value | 0x80, 1);
	put_number(buffer, (uint64_t)value & 0x7f, 1);
}

static void put_encoded(struct buffer *section, uint8_t encoding, uint64_t value)
{
	static const uint8_t sizes[] = {[DW_EH_PE_absptr] = 8,
					[DW_EH_PE_udata2] = 2,
					[DW_EH_PE_udata4] = 4,
					[DW_EH_PE_udata8] = 8};

	if ((encoding & 0x70) == DW_EH_PE_pcrel)
		value -= EH_FRAME + section->size;
	if (encoding == DW_EH_PE_aligned)
		put_number(section, 0, -section->size % 8);
	if ((encoding & 0x0f) == DW_EH_PE_uleb128)
		put_uleb(section, value);
	else if ((encoding & 0x0f) == DW_EH_PE_sleb128)
		put_sleb(section, (int64_t)value);
	else
		put_number(section, value, sizes[encoding & 0x07]);
}

static size_t word_size(const struct test_cie *cie)
{
	return cie->is_64_bit ? 8 : 4;
}

/* Returns where the entry's body starts. */
static size_t begin_entry(struct buffer *section, const struct test_cie *cie)
{
	if (cie->is_64_bit)
		put_number(section, DWARF3_LENGTH_64_BIT, 4);
	put_number(section, 0, word_size(cie));
	return section->size;
}

static void end_entry(struct buffer *section, const struct test_cie *cie, size_t body)
{
	uint64_t length = section->size - body;

	memcpy(section->data + body - word_size(cie), &length, word_size(cie));
}

static struct test_cie with_defaults(struct test_cie cie)
{
	cie.version = OR(cie.version, 1);
	if (!cie.augmentation) {
		cie.augmentation = cie.is_debug ? "" : "zR";
		cie.encoding = cie.is_debug ? DW_EH_PE_absptr : DW_EH_PE_pcrel | DW_EH_PE_sdata4;
	}
	if (cie.address_size == 4)
		cie.encoding = DW_EH_PE_udata4;
	cie.code_align = OR(cie.code_align, 1);
	cie.data_align = OR(cie.data_align, -8);
	cie.return_column = OR(cie.return_column, X86_IP);
	return cie;
}

struct test_cie add_cie(struct test_elf *elf, struct test_cie cie)
{
	struct buffer *section = cie.is_debug ? &elf->debug_frame : &elf->eh_frame;
	size_t body;

	cie = with_defaults(cie);
	cie.offset = section->size;
	body = begin_entry(section, &cie);
	put_number(section, cie.is_debug ? UINT64_MAX : 0, word_size(&cie));
	put_number(section, cie.version, 1);
	put_bytes(section,
		  (struct bytes){(const uint8_t *)cie.augmentation, strlen(cie.augmentation) + 1});
	if (strcmp(cie.augmentation, "eh") == 0)
		put_number(section, 0, 8);
	if (cie.version == 4)
		put_bytes(section, BYTES(OR(cie.address_size, 8), cie.segment_size));
	put_uleb(section, cie.code_align);
	put_sleb(section, cie.data_align);
	put_uleb(section, cie.return_column);
	if (cie.augmentation[0] == 'z') {
		put_uleb(section, cie.augmentation_data.size + 1);
		put_bytes(section, cie.augmentation_data);
		put_number(section, cie.encoding, 1);
	}
	put_bytes(section, cie.instructions.data ? cie.instructions : BYTES(USUAL_START));
	end_entry(section, &cie, body);
	return cie;
}

void add_fde(struct test_elf *elf, const struct test_cie *cie, uint64_t start, uint64_t size,
	     struct bytes instructions)
{
	struct buffer *section = cie->is_debug ? &elf->debug_frame : &elf->eh_frame;
	size_t body = begin_entry(section, cie);

	put_number(section, cie->is_debug ? cie->offset : body - cie->offset, word_size(cie));
	put_number(section, 0, cie->segment_size);
	put_encoded(section, cie->encoding, start);
	put_encoded(section, cie->encoding & 0x0f, size);
	if (strchr(cie->augmentation, 'L'))
		put_bytes(section, BYTES(4, 0xff, 0xff, 0xff, 0xff));
	else if (cie->augmentation[0] == 'z')
		put_uleb(section, 0);
	put_bytes(section, instructions);
	end_entry(section, cie, body);
}

static void write_at(int fd, uint64_t offset, const void *data, size_t size)
{
	if (size)
		assert_int_equal(pwrite(fd, data, size, (off_t)offset), size);
}

int test_elf_open(struct test_elf *elf)
{
	static const char names[] = "\0.eh_frame\0.debug_frame";
	const uint64_t eh_size = elf->eh_frame.size, debug_at = EH_FRAME + eh_size;
	const uint64_t text_end = TEXT + OR(elf->text_size, 0x10000);
	const struct headers {
		Elf64_Ehdr file;
		Elf64_Phdr segments[2];
		Elf64_Shdr sections[4];
	} headers = {
		{{0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
		 elf->is_program ? ET_EXEC : ET_DYN,
		 EM_X86_64,
		 EV_CURRENT,
		 elf->entry,
		 offsetof(struct headers, segments),
		 offsetof(struct headers, sections),
		 0,
		 sizeof(Elf64_Ehdr),
		 sizeof(Elf64_Phdr),
		 2,
		 sizeof(Elf64_Shdr),
		 4,
		 1},
		{{PT_LOAD, PF_R | PF_X, 0, 0, 0, text_end, text_end, 1},
		 {PT_LOAD, PF_R, EH_FRAME, EH_FRAME, 0, eh_size, eh_size, 1}},
		{{0},
		 {0, SHT_STRTAB, 0, 0, sizeof(headers), sizeof(names), 0, 0, 1, 0},
		 {1, SHT_PROGBITS, SHF_ALLOC, EH_FRAME, EH_FRAME, eh_size, 0, 0, 1, 0},
		 {11, SHT_PROGBITS, 0, 0, debug_at, elf->debug_frame.size, 0, 0, 1, 0}},
	};
	int fd = memfd_create("test-elf", MFD_CLOEXEC);

	assert_int_equal(ftruncate(fd, EH_FRAME), 0);
	write_at(fd, 0, &headers, sizeof(headers));
	write_at(fd, sizeof(headers), names, sizeof(names));
	write_at(fd, TEXT, elf->text.data, elf->text.size);
	write_at(fd, EH_FRAME, elf->eh_frame.data, eh_size);
	write_at(fd, debug_at, elf->debug_frame.data, elf->debug_frame.size);
	buffer_release(&elf->eh_frame);
	buffer_release(&elf->debug_frame);
	return fd;
}

struct tables test_elf_compile(struct test_elf *elf)
{
	CLEANUP(closep) int fd = test_elf_open(elf);

	return tables_compile(fd);
}

struct tables compile_fde(struct test_cie cie, struct bytes instructions)
{
	struct test_elf elf = {0};

	cie = add_cie(&elf, cie);
	add_fde(&elf, &cie, TEXT, 256, instructions);
	return test_elf_compile(&elf);
}
