/* A stream that compresses into another. */
#pragma once

#include <stdio.h>

/* NULL if memory ran out. Closing it ends the gzip data, and leaves `out` open with any error. */
FILE *gzip_open(FILE *out);
