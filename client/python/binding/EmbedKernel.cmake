# Turns the PTX of gather.cu into a string literal. Run with `cmake -P`, and -D for PTX and OUTPUT.
#
# The trainer's driver may be older than this toolkit, and would refuse its version of PTX although the kernel uses
# nothing new. So the header names the oldest that PyTorch runs on, and ptxas checks that this is true.

file(READ ${PTX} text)
string(REGEX REPLACE "\\.version [0-9.]+" ".version 6.0" text "${text}")
string(REGEX REPLACE "\\.target sm_[0-9]+" ".target sm_50" text "${text}")
file(WRITE ${PTX} "${text}")
file(WRITE ${OUTPUT} "R\"ptx(${text})ptx\"\n")
