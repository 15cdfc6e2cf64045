/* The least that passes for V8 with two builtins, but for the constants that `seed` adds. */
#include <stdint.h>

#define V8(name) __asm__("_ZN2v88internal" name)

int major V8("7Version6major_E") = 11;
int minor V8("7Version6minor_E") = 3;
const uint8_t sizes[] V8("11interpreter9Bytecodes14kBytecodeSizesE") = {1, 2, 1, 3, 1, 5};
const int counts[] __asm__(
	"_ZZN2v88internal29TranslationOpcodeOperandCountENS0_17TranslationOpcodeEE6counts") = {6,
											       1};

static const char code[128] = {1};
static const volatile uint32_t code_size = sizeof(code);
static const uint32_t data[16] = {[6] = 0, 60, 0, 64, 50};
static const char *const metadata[][3] = {{"First"}, {"Second"}};

const void *get_code(void) V8("23DefaultEmbeddedBlobCodeEv");
uint32_t get_size(void) V8("27DefaultEmbeddedBlobCodeSizeEv");
const void *get_data(void) V8("23DefaultEmbeddedBlobDataEv");
const char *get_name(int builtin) V8("8Builtins4nameENS0_7BuiltinE");

const void *get_code(void)
{
	return code;
}

uint32_t get_size(void)
{
	return code_size;
}

const void *get_data(void)
{
	return data;
}

const char *get_name(int builtin)
{
	return metadata[builtin][0];
}
