// Gives one name to each part of upstream's orchestration API that has been renamed between versions.
// Types are deduced from the API's own functions wherever that is possible.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#if __has_include("pto_orchestration_api.h")
#include "pto_orchestration_api.h"
#else
#include "orchestration_api.h"
#endif

namespace upstream {

template <typename Mode>
Mode parameter_of(void (*)(Mode));
template <typename Result, typename Args>
Args arguments_of(Result (*)(const Args &));

using TaskArgs = decltype(arguments_of(rt_submit_dummy_task));
using ScopeMode = decltype(parameter_of(rt_scope_begin));
using TaskId = decltype(TaskOutputTensors().task_id());
using Tensor = std::decay_t<decltype(std::declval<TaskOutputTensors &>().get_ref(0))>;

// No function takes the entry's arguments. The commit that renamed their type also renamed this header.
#if __has_include("common/l2_swimlane_profiling.h")
using EntryArgs = L2TaskArgs;
#else
using EntryArgs = ChipTaskArgs;
#endif

}  // namespace upstream
