// Included by the copies of pto-isa's instruction headers that toolchain.py makes. There, each instruction
// starts with SNB_PROBE, which describes its operands to the runner. The flag calls do nothing on a CPU, and are replaced.
#pragma once

#include <pto/common/pto_tile.hpp>
#include <pto/cpu/NPUMemoryModel.hpp>
#include <snb_cache.hpp>

// Older versions of pto-isa have no 4-bit types, and lack this test for them. Where it exists, theirs is preferred.
template <typename Element, typename... None>
constexpr bool IsTwinType(None...) {
    return false;
}

namespace snb {

template <typename Element>
constexpr char number_of() {
    if constexpr (std::is_same_v<Element, float>) return 'f';
    else if constexpr (std::is_same_v<Element, half>) return 'h';
    else if constexpr (std::is_same_v<Element, bfloat16_t>) return 'b';
    else return std::is_integral_v<Element> ? 'i' : '?';
}

template <typename Tile>
constexpr Layout layout_of() {
    bool plain = Tile::SFractal == pto::SLayout::NoneBox;
    int rows = plain ? Tile::Rows : Tile::InnerRows, columns = plain ? Tile::Cols : Tile::InnerCols;
    if (Tile::Rows % rows || Tile::Cols % columns || IsTwinType<typename Tile::DType>()) return {};
    return {Tile::Rows, Tile::Cols, rows, columns, Tile::isRowMajor,
            plain ? Tile::isRowMajor : Tile::SFractal == pto::SLayout::RowMajor,
            uint64_t(Tile::PadVal) || Tile::Loc == pto::TileType::Mat,
            Tile::ValidRow == Tile::Rows && Tile::ValidCol == Tile::Cols, number_of<typename Tile::DType>()};
}

template <typename Tile>
inline void describe_tile(Operand &operand, Tile &tile, bool placed) {
    using pto::TileType;
    auto &core = pto::NPUMemoryModel::Instance();
    int region = 0;  // counted from UB, where the simulator also keeps the tiles that have no memory of their own
    switch (Tile::Loc) {
        case TileType::Vec: operand.space = Space::UB; break;
        case TileType::Mat: operand.space = Space::L1, region = 1; break;
        case TileType::Left: operand.space = Space::L0A, region = 2; break;
        case TileType::Right: operand.space = Space::L0B, region = 3; break;
        case TileType::Acc: operand.space = Space::L0C, region = 4; break;
        case TileType::Bias: operand.space = Space::BT; break;
        case TileType::Scaling: operand.space = Space::FB; break;
        case TileType::ScaleLeft: operand.space = Space::A_SCALES, region = 5; break;
        case TileType::ScaleRight: operand.space = Space::B_SCALES, region = 6; break;
        default: break;
    }
#ifdef __PTO_AUTO__
    operand.space = Space::OTHER;  // the device's compiler places the tiles and the flags
#endif
    operand.address = placed ? reinterpret_cast<uintptr_t>(tile.data()) : 0;
    if (placed) operand.storage = reinterpret_cast<const uintptr_t *>(&tile.data());
    operand.origin = reinterpret_cast<uintptr_t>(core.template GetPointer<Tile>(0));
    const auto &sizes = core.GetSizes();
    int unified = sizes[0] < 1024;  // newer versions list a few bytes of registers before UB
    operand.room = sizes[unified + region < int(std::size(sizes)) ? unified + region : unified];
    operand.identity = reinterpret_cast<uintptr_t>(&tile);
    operand.itemsize = sizeof(typename Tile::DType);
    if constexpr (pto::is_tile_data_v<Tile>) {
        operand.bytes = Tile::Numel * operand.itemsize;
        if constexpr (requires { Tile::GetSizeInBytes(); }) operand.bytes = Tile::GetSizeInBytes();
        operand.exact = Tile::SFractal == pto::SLayout::NoneBox && operand.bytes == Tile::Numel * operand.itemsize;
        operand.layout = layout_of<Tile>();
        operand.shape[3] = int(tile.GetValidRow()), operand.strides[3] = Tile::isRowMajor ? Tile::Cols : 1;
        operand.shape[4] = int(tile.GetValidCol()), operand.strides[4] = Tile::isRowMajor ? 1 : Tile::Rows;
    } else {
        operand.bytes = Tile::bufferSize;
    }
}

template <typename Global>
inline void describe_global(Operand &operand, Global &global) {
    operand.space = Space::GLOBAL;
    operand.address = reinterpret_cast<uintptr_t>(global.data());
    operand.itemsize = sizeof(typename Global::DType);
    operand.exact = (Global::layout == pto::Layout::ND || Global::layout == pto::Layout::DN) &&
                    !IsTwinType<typename Global::DType>();
    for (int axis = 0; axis < 5; axis++) {
        operand.shape[axis] = global.GetShape(axis), operand.strides[axis] = global.GetStride(axis);
    }
}

template <template <auto...> class Pipe, auto FLAG, auto... REST>
inline void describe_fifo(Operand &operand, Pipe<FLAG, REST...> &pipe) {
    auto &ring = pipe.fifo;
    operand.space = ring.GM_SLOT_BUFFER ? Space::GLOBAL_FIFO : Space::FIFO;
    operand.fifo = {FLAG, {ring.C2V_CONSUMER_BUF, ring.V2C_CONSUMER_BUF}, ring.SLOT_NUM, ring.SLOT_SIZE, ring.SLOT_NUM};
    if (ring.GM_SLOT_BUFFER && ring.LOCAL_SLOT_NUM) operand.fifo.slots = ring.LOCAL_SLOT_NUM;
}

template <typename Value>
__attribute__((noinline)) void describe(Value &value, bool placed) {
    if constexpr (std::is_pointer_v<Value>) {
        using Pointee = std::remove_cv_t<std::remove_pointer_t<Value>>;
        if constexpr (pto::is_tile_data_v<Pointee>) {
            if (value) return describe(*const_cast<Pointee *>(value), placed);
        }
    }
    Operand &operand = *snb_next_operand();
    if constexpr (pto::is_tile_data_v<Value> || pto::is_conv_tile_v<Value>) {
        describe_tile(operand, value, placed);
    } else if constexpr (pto::is_global_data_v<Value>) {
        describe_global(operand, value);
    } else if constexpr (std::is_integral_v<Value> || std::is_enum_v<Value>) {
        operand.space = Space::NONE, operand.address = uintptr_t(value);
    } else if constexpr (requires { value.fifo.C2V_CONSUMER_BUF; }) {
        describe_fifo(operand, value);
    } else {
        operand.space = Space::NONE;
    }
}

template <typename... Values>
__attribute__((always_inline)) inline void describe_all(bool placed, const Values &...values) {
    (describe(const_cast<std::remove_cv_t<Values> &>(values), placed), ...);
}

// An instruction first waits for the events that it is given. They are those of snb_device.hpp.
template <typename Event>
__attribute__((always_inline)) inline void wait_for(Event &event, void *returns_to) {
    if constexpr (requires { event.wait_at(returns_to); }) event.wait_at(returns_to);
}

// A matmul stays on the core, and watching its accesses would triple its time. So it is inlined whole, with SNB_FLAT,
// into a function that the sanitizer skips. For the other instructions that would cost more in compiling than it saves.
template <typename Work>
__attribute__((noinline, no_sanitize_thread)) void unwatched(const Work &work) {
    work();
}

struct Probe {
    ~Probe() { snb_instruction_ends(); }
};

}  // namespace snb

// An instruction is a function of its own here, so the address that it returns to is the kernel's line.
#undef PTO_INST
#define PTO_INST inline __attribute__((noinline))

#define SNB_PROBE(name, parameters, ...)                                                          \
    snb_instruction_named(name, parameters, __PRETTY_FUNCTION__, __builtin_return_address(0));    \
    snb::describe_all(__builtin_strcmp(name, "TASSIGN") __VA_OPT__(, ) __VA_ARGS__);              \
    snb_instruction_begins();                                                                     \
    snb::Probe snb_probe;

#define SNB_WAIT_FOR(events) (snb::wait_for(events, __builtin_return_address(0)), ...);

#define SNB_FLAT __attribute__((always_inline, flatten))

// Older versions of pto-isa discard a flag's arguments on the CPU, and so never had to define the higher event ids.
#if defined(EVENT_ID3) && !defined(EVENT_ID4)
#define EVENT_ID4 4
#define EVENT_ID5 5
#define EVENT_ID6 6
#define EVENT_ID7 7
#endif

#define set_flag(...) snb_sync(snb::Sync::SET, __VA_ARGS__)
#define wait_flag(...) snb_sync(snb::Sync::WAIT, __VA_ARGS__)
#define pipe_barrier(...) snb_sync(snb::Sync::BARRIER, __VA_ARGS__, 0, 0)
