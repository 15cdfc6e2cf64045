/* The least that passes for CPython 3.MINOR, with an eval function that has a cold part. */
const unsigned long Py_Version = 0x030000f0 | MINOR << 16;

static const struct member {
	const char *name;
	long type, offset, flags, doc;
} members[] = {{"co_filename", 0, 112},
	       {"co_qualname", 0, 128},
	       {"co_linetable", 0, 136},
	       {"co_firstlineno", 0, 68},
	       {0}};

const void *PyCode_Type[31] = {[4] = (void *)184, [30] = members};

struct {
	char cookie[8];
	long head[9], thread[9], frame[6], code[7], objects[4], texts[7];
	long string[5];
	char text[16];
} _PyRuntime = {
#if MINOR >= 13
	"xdebugpy",
#endif
	.head = {0, 0, 1024, 8, 16, 1024, 8, 16, 24},
	.thread = {300, 0, 8, 16, 72, 152, 160, 232, 32},
	.frame = {80, 8, 0, 56, 72, 70},
	.code = {192, 112, 120, 128, 136, 68, 184},
	.objects = {16, 8, 416, 24},
	.texts = {40, 16, 32, 64, 32, 16, 40},
	.string = {1, 0, 8, -1, 0x64},
	.text = "<module>",
};

__attribute__((cold)) void rare(int count);

int _PyEval_EvalFrameDefault(int (*next)(void))
{
	int count = 0;

	while (next()) {
		if (next() == count++)
			rare(count);
	}
	return count;
}
