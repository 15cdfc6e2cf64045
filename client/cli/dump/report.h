/* What `stackctl dump` writes. */
#pragma once

#include "client/cli/dump/thread_list.h"

/* For people: each process's threads, with those together that have one stack. Sorts the list. */
void report_thread_groups(FILE *out, struct thread_list *list);

/* A line for each thread. */
void report_thread_lines(FILE *out, struct thread_list *list);
