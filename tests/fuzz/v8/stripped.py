"""Writes the assembly of the least that passes for Deno on x86-64, for fuzz_file.c."""

import re
import sys
from pathlib import Path

names = [f"{it}_TYPE" for it in re.findall(r'TYPE\(\w+, "(\w+)"', Path(sys.argv[1]).read_text())]
print(".section .rodata\n.balign 8")
print('.asciz "first", "Deno/2.8.0", "14.9.207.2-rusty"\n.balign 8')
print(".fill 24, 1, 1", *(f".long {32 * i}, 24, 0" for i in range(1000)), sep="\n")
print(".byte 1, 1, 1, 1, 1, 2, 3, 4, 5, 5, 6, 2, 1, 1, 1, 1, 1, 3, 5, 7, 9, 7, 9, 3")
print(".long 6, 4, 3, 3, 2, 1, 3, 4, 3, 3, 3, 1, 0, 1, 1, 1, 1, 1, 2, 1")
print(".text\n.balign 32\n.rept 1000\n.fill 24, 1, 0x90\n.fill 8, 1, 0xcc\n.endr")
print(".globl napi_create_function\nnapi_create_function:")
for number, name in enumerate([*names, "BYTECODE_HANDLER", "BASELINE"], 128):
    print(f'.pushsection .rodata\n1: .asciz "{name}"\n.popsection')
    print(f"lea 1b(%rip), %rdx; mov %r14, %rdi; mov %rbx, %rsi; mov ${number}, %ecx; call 2f; 2:")
