// Includes simpler's orchestration API. Its names have changed over time, and these scenes work with every version.
#pragma once

#if __has_include("pto_orchestration_api.h")
#include "pto_orchestration_api.h"
#else
#include "orchestration_api.h"
#endif

#if __has_include("common/l2_swimlane_profiling.h")  // which exists only before August 2026
using CoreTaskArgs = L0TaskArgs;
using ChipTaskArgs = L2TaskArgs;
#endif
