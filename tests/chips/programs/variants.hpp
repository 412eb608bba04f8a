// The ways in which three chips pass a row to their right neighbours. scene.py reads the names from here.
#pragma once

enum Variant {
    Right, NoWait, NoDrain, LoadOvertaken, OldThreshold, WaitFirst, TooHigh, NoNotify, Missed, AnyOfTwo, BothOfTwo, Polls,
    Spins, EarlyReset, Deferred, Swapped, SwappedSharing, ReadsRemote, ReadsTooEarly, HoldsAllCores, SlowChip, Twice
};
enum Part { WHOLE, SEND, RECEIVE, DEFER };
