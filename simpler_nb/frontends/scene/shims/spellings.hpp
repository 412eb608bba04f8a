// Names that differ between upstream's chips and runtimes. Each is picked by whether it compiles.
#pragma once

#include <cstdint>

namespace snb {

template <typename Spec>
auto block_count(const Spec &spec, int) -> decltype(spec.block_num()) { return spec.block_num(); }
template <typename Spec>
auto block_count(const Spec &spec, long) { return spec.core_num(); }

template <typename Args>
auto retains(const Args &args, uint32_t at, int) -> decltype(dep_has_retain(args.explicit_dep_kind(at))) {
    return dep_has_retain(args.explicit_dep_kind(at));
}
template <typename Args>
bool retains(const Args &, uint32_t, long) { return true; }

template <typename Info>
auto initial_value(const Info &info, int) -> decltype(&info.initial_value) {
    return info.has_initial_value ? &info.initial_value : nullptr;
}
template <typename Info>
const uint64_t *initial_value(const Info &, long) { return nullptr; }

template <typename Context>
auto set_block(Context &context, int index, int count, int) -> decltype(void(context.block_idx)) {
    context.block_idx = index;
    context.block_num = count;
}
template <typename Context>
void set_block(Context &context, int index, int count, long) {
    context.s_block_idx = index;
    context.s_block_num = count;
}

}  // namespace snb
