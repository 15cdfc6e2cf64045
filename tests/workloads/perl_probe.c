/* An XS extension, with each way of calling back into Perl. Tests probe perl_probe(). */
#define PERL_NO_GET_CONTEXT
#include <EXTERN.h>
#include <perl.h>

#include <XSUB.h>

__attribute__((noinline)) void perl_probe(long number)
{
	__asm__ volatile("" : : "r"(number));
}

XS_EXTERNAL(perl_hit)
{
	dXSARGS;

	perl_probe(SvIV(ST(0)));
	XSRETURN_EMPTY;
}

/* Takes an address and a word. The interpreter itself never sees the bad word. */
XS_EXTERNAL(perl_hit_scribbled)
{
	dXSARGS;
	volatile UV *address = (UV *)SvUV(ST(0));
	UV kept = *address;

	*address = SvUV(ST(1));
	perl_probe(-1);
	*address = kept;
	XSRETURN_EMPTY;
}

/* Gives the address and size of each structure that the calling sub's frame is read from. */
XS_EXTERNAL(perl_structures)
{
	dXSARGS;
	const PERL_CONTEXT *context = caller_cx(0, NULL);
	CV *sub = context->blk_sub.cv;
	GV *glob = CvGV(sub);
	const struct {
		const void *start;
		size_t size;
	} areas[] = {
		{PL_curstackinfo, sizeof(PERL_SI)},
		{context, sizeof(*context)},
		{context->blk_oldcop, sizeof(COP)},
		{OpSIBLING(context->blk_oldcop), sizeof(UNOP)},
		{sub, sizeof(*sub)},
		{SvANY(sub), sizeof(XPVCV)},
		{glob, sizeof(*glob)},
		{SvANY(glob), sizeof(XPVGV)},
		{GvNAME_HEK(glob), sizeof(HEK)},
		{GvSTASH(glob), sizeof(HV)},
		{HvAUX(GvSTASH(glob)), sizeof(struct xpvhv_aux)},
		{PL_top_env, sizeof(JMPENV *)},
	};

	SP -= items;
	for (size_t i = 0; i < C_ARRAY_LENGTH(areas); i++) {
		mXPUSHu((UV)areas[i].start);
		mXPUSHu(areas[i].size);
	}
	PUTBACK;
}

/* Calls its first argument with the others. As Probe::guard, it catches exceptions. */
XS_EXTERNAL(perl_relay)
{
	dXSARGS;

	PUSHMARK(SP);
	for (int i = 1; i < items; i++)
		XPUSHs(ST(i));
	PUTBACK;
	call_sv(ST(0), G_VOID | G_DISCARD | XSANY.any_i32);
	XSRETURN_EMPTY;
}

XS_EXTERNAL(perl_evaluate)
{
	dXSARGS;

	eval_sv(ST(0), G_VOID | G_DISCARD | G_RETHROW);
	XSRETURN_EMPTY;
}

/* Runs a sub twice under MULTICALL. In between it probes with the second argument, if any. */
XS_EXTERNAL(perl_repeat)
{
	dXSARGS;
	dMULTICALL;
	U8 gimme = G_SCALAR;
	IV number = items > 1 ? SvIV(ST(1)) : -1;

	PUSH_MULTICALL((CV *)SvRV(ST(0)));
	MULTICALL;
	if (number >= 0)
		perl_probe(number);
	MULTICALL;
	POP_MULTICALL;
	XSRETURN_EMPTY;
}

/* Takes the address of a C function from int to int, and its argument. */
XS_EXTERNAL(perl_call)
{
	dXSARGS;

	XSRETURN_IV(((int (*)(int))SvUV(ST(0)))(SvIV(ST(1))));
}

static int own_loop(pTHX)
{
	while ((PL_op = PL_op->op_ppaddr(aTHX)))
		continue;
	return 0;
}

/* As a profiler does. It holds for the loops that start from now on. */
XS_EXTERNAL(perl_replace_loop)
{
	dXSARGS;

	PL_runops = own_loop;
	XSRETURN_EMPTY;
}

XS_EXTERNAL(boot_Probe)
{
	dXSARGS;

	newXS("Probe::hit", perl_hit, __FILE__);
	newXS("Probe::hit_scribbled", perl_hit_scribbled, __FILE__);
	newXS("Probe::structures", perl_structures, __FILE__);
	newXS("Probe::call", perl_call, __FILE__);
	newXS("Probe::evaluate", perl_evaluate, __FILE__);
	newXS("Probe::replace_loop", perl_replace_loop, __FILE__);
	newXS("Probe::repeat", perl_repeat, __FILE__);
	CvXSUBANY(newXS("Probe::relay", perl_relay, __FILE__)).any_i32 = 0;
	CvXSUBANY(newXS("Probe::guard", perl_relay, __FILE__)).any_i32 = G_EVAL;
	XSRETURN_EMPTY;
}
