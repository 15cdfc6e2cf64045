"""What the tests that serve every architecture need to know of x86-64."""

# The kernel's functions on the way to a system call, outermost first.
KERNEL_ENTRY = "entry_SYSCALL_64"
SYSCALL_DISPATCHER = "do_syscall_64"
SYSCALL_PREFIX = "__x64_sys_"
SYSCALL_HEADER = "/usr/include/x86_64-linux-gnu/asm/unistd_64.h"

START_CONTEXT = "__start_context"  # where glibc's makecontext() has a stack begin
ODD_CFAS = 0  # how many of test_any_code.py's ASSEMBLY have no compact rule

# Assembly for a program without a C library, and the same with how to build it in 32 bits.
EXIT = "mov $60, %eax; xor %edi, %edi; syscall"
EXIT_32 = "mov $1, %eax; xor %ebx, %ebx; int $0x80"
FLAGS_32 = ["-m32"]
