/* Telling text from bytes, for names that come from traced processes. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define REPLACEMENT_CHARACTER 0xfffd
#define CUT_MARK "..."

/*
 * The length of the character that starts the NUL-ended `text`, or 0 if that is not UTF-8:
 * overlong forms, surrogates and values past U+10FFFF are not (RFC 3629, section 4).
 */
static inline size_t utf8_char_length(const char *text)
{
	const unsigned char *bytes = (const unsigned char *)text;
	unsigned char lead = bytes[0];
	unsigned char low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
	unsigned char high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
	size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;

	if (lead < 0x80)
		return 1;
	if (lead < 0xc2 || lead > 0xf4 || bytes[1] < low || bytes[1] > high)
		return 0;
	for (size_t i = 2; i < length; i++)
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
	return length;
}

/* Writes up to four bytes and returns their end. A NUL, or what is no character, is replaced. */
static inline char *utf8_put(char *to, uint32_t point)
{
	static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
	int more;

	if (!point || point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff))
		point = REPLACEMENT_CHARACTER;
	more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
	*to++ = (char)(leads[more] | point >> (6 * more));
	while (more--)
		*to++ = (char)(0x80 | ((point >> (6 * more)) & 0x3f));
	return to;
}

/* The character of two UTF-16 units, or 0 if they are no surrogate pair. */
static inline uint32_t utf16_join(uint16_t first, uint16_t second)
{
	return first >> 10 == 0xd800 >> 10 && second >> 10 == 0xdc00 >> 10
		       ? 0x10000 + ((first & 0x3ff) << 10 | (second & 0x3ff))
		       : 0;
}

/* Ends a text with CUT_MARK at or before `end`, between characters. Returns its new length. */
static inline size_t utf8_cut(char *text, size_t end)
{
	while (end && (text[end] & 0xc0) == 0x80)
		end--;
	return stpcpy(text + end, CUT_MARK) - text;
}
