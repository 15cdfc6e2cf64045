set(BPF_ARCH arm64)
set(DECODER_LIBRARY "") # its instructions are simple enough
