// Upstream's orchestration API, with the names of commit 6ebaf77 in every version.
#pragma once

#include "spellings.hpp"
#include "tensor_type.hpp"

using CoreTaskArgs = upstream::TaskArgs;
using ChipTaskArgs = upstream::EntryArgs;
using PTO2TaskId = upstream::TaskId;
using PTO2ScopeMode = upstream::ScopeMode;

#ifndef PTO2_SCOPE
#define PTO2_SCOPE SIMPLER_SCOPE
#endif
#if __has_include("common/l2_swimlane_profiling.h")
#define CoreTaskArgsWithDeps L0TaskArgsWithDeps
#endif
