"""What the tests that serve every architecture need to know of x86-64."""

# The kernel's functions on the way to a system call, outermost first.
KERNEL_ENTRY = ("entry_SYSCALL_64", "asm_fred_entrypoint_user")  # either
SYSCALL_DISPATCHER = "do_syscall_64"
SYSCALL_PREFIX = "__x64_sys_"
PAUSES_IN = "pause"  # part of the wchan of a thread in pause()
SYSCALL_HEADER = "/usr/include/x86_64-linux-gnu/asm/unistd_64.h"
RESTART_REWIND = 0  # how far the pc is set back for a restart before a debugger sees it

START_CONTEXT = "__start_context"  # where glibc's makecontext() has a stack begin
ODD_CFAS = 0  # how many of test_any_code.py's ASSEMBLY have no compact rule
RETURN_BELOW_LOCALS = False  # where gcc saves the return address
GCC_SPLITS_FUNCTIONS = True  # into a hot and a cold part
FLAGS_FOR_GUESSES = []  # what a caller needs for a guess by frame pointer to come back to it
GO_CLOCK = "time.now"  # the function that leaves the goroutine's stack for time.Now()
RETURN = bytes.fromhex("c3")  # the machine code of `ret`
JAVA_GUESSES_PUSHES = True  # the caller of compiled code that has pushed registers
LINK_SIZE, LINK_RETURN = 15, 13  # of LINK_CODE in workloads/arch/, and where its call returns
# The first stub's jump, push and jump, then the push and jump of the PLT's head.
LAZY_PLT_STEPS = (16, 22, 27, 0, 6)

# Assembly for a program without a C library, and the same with how to build it in 32 bits.
EXIT = "mov $60, %eax; xor %edi, %edi; syscall"
EXIT_32 = "mov $1, %eax; xor %ebx, %ebx; int $0x80"
FLAGS_32 = ["-m32"]
