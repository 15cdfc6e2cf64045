/* What any tracing tool needs of its process and of the kernel. */
#pragma once

/* Each returns NULL if all is well, or else what is missing and the way out. */
const char *privileges_problem(void);
const char *btf_problem(void);
