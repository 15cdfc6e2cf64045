/* The commands. Each takes the arguments from its own name on, and returns the exit status. */
#pragma once

int dump_main(int argc, char **argv);
int trace_main(int argc, char **argv);
int profile_main(int argc, char **argv);
int offcpu_main(int argc, char **argv);
int alloc_main(int argc, char **argv);
int run_main(int argc, char **argv);
int status_main(int argc, char **argv);
int doctor_main(int argc, char **argv);
int top_main(int argc, char **argv);
int wall_main(int argc, char **argv);
