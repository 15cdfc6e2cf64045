/* The least that passes for CPython 3.MINOR, with an eval function that has a cold part. */
const unsigned long Py_Version = 0x030000f0 | MINOR << 16;
unsigned long PyCode_Type[5] = {[4] = MINOR == 11 ? 184 : 0};
char _PyRuntime[1024] = "xdebugpy";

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
