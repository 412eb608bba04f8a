// TaskTensor, the type of a task's tensor argument, and `tensors`, the namespace that makes one, for every version.
#pragma once

#include "tensor.h"

#if __has_include("tensormap_and_ringbuffer/tensor.h")
namespace simpler::tmr {}
namespace simpler::hbg {}
namespace tensors {
using namespace simpler::tmr;  // only the runtime that is being compiled for has declared anything
using namespace simpler::hbg;
}  // namespace tensors
#else
namespace tensors {
using ::make_tensor_external;
}
#endif

using TaskTensor = decltype(tensors::make_tensor_external(nullptr, nullptr, 0));
