/* The least that passes for PHP, with an executor that jumps to its handlers. */
const char header[] = "X-Powered-By: PHP/" VERSION;
long executor_globals[256];

/* These read what the real ones do, at the same offsets. */
int zend_is_executing(void)
{
	return executor_globals[61] != 0;
}

long zend_get_executed_filename_ex(void)
{
	const long *frame = (const long *)executor_globals[61];

	while (!frame[3])
		frame = (const long *)frame[6];
	return ((const long *)frame[3])[18];
}

long zend_get_executed_lineno(void)
{
	return executor_globals[108] ? executor_globals[110] : 0;
}

int pcre2_jit_match_8(void);

int zend_vm_kind(void)
{
	return pcre2_jit_match_8();
}

void execute_ex(long (*next)(void))
{
	static const void *const handlers[] = {&&again, &&done};

again:
	goto *handlers[next()];
done:
	__asm__ volatile(".fill 256, 1, 0x90");
}

void php_execute_script(void)
{
}

void make_fcontext(void)
{
}
