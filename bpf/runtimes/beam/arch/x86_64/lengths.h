/* Finds the length of an instruction, for those that BEAM's JIT emits. */
#pragma once

#include "bpf/tracer/maps.h"

#define BEAM_ESCAPED 0x100 /* added to an opcode after 0F */

/*
 * What follows an opcode, for those of one byte and then those after 0F: a ModRM byte (m), an
 * immediate of 1 byte (b) or of the operand's size (z), both (B, Z), or an address (q). A prefix
 * that changes no length passes for an instruction. libbpf gives a static constant no offset
 * in the BTF, which the kernel then refuses.
 */
const char beam_opcodes[2 * BEAM_ESCAPED + 1] =
	"mmmmbz..mmmmbz..mmmmbz..mmmmbz..mmmmbz..mmmmbz..mmmmbz..mmmmbz.."
	"...................................m....zZbB....bbbbbbbbbbbbbbbb"
	"BZ.Bmmmmmmmmmmmm................qqqq....bz......bbbbbbbbzzzzzzzz"
	"BB....BZ.....b..mmmm....mmmmmmmmbbbbbbbbzz.b..........mm......mm"
	"mmmm.........m..mmmmmmmmmmmmmmmm........mmmmmmmm................"
	"mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmBBBBmmm.mmmmmmmm"
	"zzzzzzzzzzzzzzzzmmmmmmmmmmmmmmmm...mBm.....mBmmmmmmmmmmmmmBmmmmm"
	"mmBmBBBm........mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmm";

/* The opcodes after 0F38 all have the form of the first, and those after 0F3A of the second. */
#define BEAM_LIKE_0F38 (BEAM_ESCAPED + 0x10)
#define BEAM_LIKE_0F3A (BEAM_ESCAPED + 0x70)

struct beam_instruction {
	__u32 opcode, length;
	__u32 rest; /* the bytes after the opcode */
	__u32 immediate;
};

/* Sets all but `rest`, and counts only up to the opcode. `immediate` is the size of a z. */
static __always_inline void beam_decode_opcode(__u64 bytes, struct beam_instruction *out)
{
	__u64 at = (__u8)bytes == 0x66, map = 0, byte = (__u8)(bytes >> at * 8);

	out->immediate = 4 - 2 * at;
	if (byte >> 4 == 4) {
		if ((byte & 8) && (__u8)(bytes >> (at + 1) * 8) >> 3 == 0xb8 >> 3)
			out->immediate = 8;
		byte = (__u8)(bytes >> ++at * 8);
	}
	if (byte == 0x0f) {
		byte = (__u8)(bytes >> ++at * 8);
		map = byte == 0x38 ? 2 : byte == 0x3a ? 3 : 1;
		at += map > 1;
	} else if (byte == 0xc5) {
		map = 1;
		at += 2;
	} else if (byte == 0xc4 || byte == 0x62) {
		map = bytes >> 8 & 3;
		at += byte == 0xc4 ? 3 : 4;
	}
	out->length = at + 1;
	if (map > 1)
		out->opcode = map == 2 ? BEAM_LIKE_0F38 : BEAM_LIKE_0F3A;
	else
		out->opcode = map * BEAM_ESCAPED + (__u8)(bytes >> at * 8);
}

static __always_inline __u32 beam_modrm_length(__u32 bytes)
{
	__u32 mode = bytes >> 6 & 3, has_sib = (bytes & 7) == 4;

	if (mode == 3)
		return 1;
	if (mode)
		return has_sib + (mode == 1 ? 2 : 5);
	return has_sib + ((bytes >> has_sib * 8 & 7) == 5 ? 5 : 1);
}

/* `out` is in a map, so that the verifier need not follow each kind of prefix to the end. */
static __always_inline void beam_decode(__u64 bytes, struct beam_instruction *out)
{
	char form;

	beam_decode_opcode(bytes, out);
	barrier();
	form = ELEMENT(beam_opcodes, out->opcode);
	out->rest = bytes >> out->length * 8;
	/* Of the instructions that share these opcodes, only `test` has an immediate. */
	if ((out->opcode | 1) == 0xf7 && !(out->rest & 0x38))
		form = out->opcode == 0xf6 ? 'B' : 'Z';
	if (form == 'm' || form == 'B' || form == 'Z')
		out->length += beam_modrm_length(out->rest);
	if (form == 'b' || form == 'B')
		out->length++;
	else if (form == 'z' || form == 'Z')
		out->length += out->immediate;
	else if (form == 'q')
		out->length += sizeof(__u64);
	barrier();
}
