"""See x86_64.py."""

KERNEL_ENTRY = "el0t_64_sync"
SYSCALL_DISPATCHER = "do_el0_svc"
SYSCALL_PREFIX = "__arm64_sys_"
PAUSES_IN = "poll"
SYSCALL_HEADER = "/usr/include/asm-generic/unistd.h"
RESTART_REWIND = 4

START_CONTEXT = "__startcontext"
ODD_CFAS = 2  # a CFA on the stack, and one in a leaf's other register
RETURN_BELOW_LOCALS = True
GCC_SPLITS_FUNCTIONS = False
FLAGS_FOR_GUESSES = ["-fno-omit-frame-pointer"]
GO_CLOCK = "nanotime1"
RETURN = bytes.fromhex("c0035fd6")
JAVA_GUESSES_PUSHES = False
LINK_SIZE, LINK_RETURN = 28, 20

EXIT = "mov x8, 93; mov x0, 0; svc 0"
EXIT_32 = "mov r7, #1; mov r0, #0; svc 0"
FLAGS_32 = ["--target=armv7a-linux-gnueabi"]
