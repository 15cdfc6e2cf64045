/* dotnet_seed assembly|pdb|notes writes that to the standard output. */
#include "tests/unit/dotnet/process.h"
#include "tests/unit/dotnet/sample.h"

static void put(const void *data, size_t size)
{
	if (fwrite(data, size, 1, stdout) != 1)
		exit(1);
}

static void put_note(struct dotnet_note note, struct bytes data)
{
	put(&(uint16_t){sizeof(note) + data.size}, sizeof(uint16_t));
	put(&note, sizeof(note));
	put(data.data, data.size);
}

static void put_notes(void)
{
	struct dotnet_note note = sample_note(IMAGE_ADDRESS);

	put_note(note, BYTES('/', 0, 0x35, 0xd8, 0x18, 0xdd, '.', 0, 0, 0));
	note.kind = DOTNET_NOTE_METHOD;
	note.size = 32;
	note.row = 1;
	note.type_row = 2;
	note.tag = DOTNET_FIRST_TAG;
	put_note(note, sample_bounds);
	note.tag++;
	put_note(note, sample_packed_bounds);
	note.kind = DOTNET_NOTE_DYNAMIC;
	note.tag++;
	put_note(note, BYTES(1, 7, 3, 0, 7, 0x22, 3, 0xf0, 1, 0x50));
	put_note(note, BYTES(0x55, 0x41, 0x57, 0x48, 0x83, 0xec, 0x18, 0x48, 0x8b, 0xec));
}

int main(int argc, char **argv)
{
	struct bytes file;

	if (argc != 2)
		return 2;
	if (strcmp(argv[1], "notes") == 0) {
		put_notes();
		return 0;
	}
	file = strcmp(argv[1], "pdb") == 0 ? sample_pdb() : sample_assembly();
	put(file.data, file.size);
	return 0;
}
