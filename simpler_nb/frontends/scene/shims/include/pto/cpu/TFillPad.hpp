// In older versions of pto-isa, two helpers in this header have the same names as instructions. A kernel's call would
// go straight to the helper, and we would see scalar accesses in place of the instruction. So the helpers are renamed.
#pragma once

#define TFILLPAD_INPLACE TFILLPAD_INPLACE_ON_CPU
#define TFILLPAD_EXPAND TFILLPAD_EXPAND_ON_CPU
#include_next <pto/cpu/TFillPad.hpp>
#undef TFILLPAD_INPLACE
#undef TFILLPAD_EXPAND
