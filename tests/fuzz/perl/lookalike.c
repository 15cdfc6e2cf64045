/* The least that passes for Perl 5.VERSION with these OPTIONS, with variables behind the GOT. */
const unsigned char PL_revision = 5, PL_version = VERSION, PL_subversion = 0;
const char PL_bincompat_options[] = OPTIONS;
long PL_op, PL_curcop, PL_curstackinfo, PL_savestack, PL_top_env, PL_thr_key, PL_curinterp;

#define FUNCTION(name, variable) \
	long name(void)          \
	{                        \
		return variable; \
	}

FUNCTION(Perl_runops_standard, PL_op)
FUNCTION(Perl_runops_debug, PL_curcop)
FUNCTION(Perl_call_sv, PL_curstackinfo)
FUNCTION(Perl_amagic_call, PL_savestack)
FUNCTION(Perl_eval_sv, PL_top_env)
FUNCTION(Perl_leave_scope, PL_thr_key)
FUNCTION(perl_run, PL_curinterp)
