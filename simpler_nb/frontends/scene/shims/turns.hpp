// Kernel calls that wait for each other. Each has a thread, since pto-isa keeps a core's memory in thread-local
// storage, but only one runs at a time, and it gives up its turn only when it waits. So a run can be repeated exactly.
#pragma once

#include <semaphore.h>

#include <deque>
#include <functional>

#include "process.hpp"

namespace snb {

enum class State { IDLE, READY, SPINNING, BLOCKED };

// Tells a loop that waits for memory to change from one that reads through it: the first comes back to one address.
class Polls {
public:
    bool again(uint64_t address) {
        if (address == address_) return since_ = 0, ++times_ % ENOUGH == 0;
        if (!address_ || ++since_ > LONGEST_ROUND) address_ = address, since_ = times_ = 0;
        return false;
    }

private:
    static constexpr uint64_t ENOUGH = 1024, LONGEST_ROUND = 256;
    uint64_t address_ = 0, since_ = 0, times_ = 0;
};

class Turns {
public:
    struct Seat {
        pthread_t thread;
        sem_t wake;
        State state = State::IDLE;
        std::function<void()> work;
    };

    Turns() { sem_init(&returned_, 0, 0); }

    // `work` starts at the next round. Seats are numbered in the order in which they were taken.
    void seat(size_t number, std::function<void()> work) {
        if (number == seats_.size()) open_seat();
        seats_[number].work = std::move(work);
        seats_[number].state = State::READY;
    }

    // Gives turns until all have finished (IDLE) or a whole round has changed nothing.
    template <typename Enter>
    State run(Enter enter) {
        for (;;) {
            State state = State::IDLE;
            progress_ = false;
            for (size_t number = 0; number < seats_.size(); number++) {
                Seat &seat = seats_[number];
                if (seat.state == State::IDLE) continue;
                enter(number);
                resume(number);
                if (seat.state != State::IDLE && state != State::SPINNING) state = seat.state;
            }
            if (state == State::IDLE || !progress_) return state;
        }
    }

    // Gives one seat a turn, and returns how that ended.
    State resume(size_t number) {
        Seat &seat = seats_[number];
        running_ = &seat;
        sem_post(&seat.wake);
        await(returned_);
        running_ = nullptr;
        return seat.state;
    }

    // Called by the running call, when it can do nothing until another has.
    void pass(State why) {
        Seat &seat = *running_;
        seat.state = why;
        sem_post(&returned_);
        await(seat.wake);
    }

    void note_progress() { progress_ = true; }

    bool in_turn() const { return running_ && pthread_equal(running_->thread, pthread_self()); }

    // The seat whose turn it is, or else the first that is still waiting for one.
    size_t culprit() const {
        for (size_t number = 0; number < seats_.size(); number++) {
            if (running_ ? running_ == &seats_[number] : seats_[number].state != State::IDLE) return number;
        }
        return 0;
    }

    pthread_t thread_of(size_t number) const { return number < seats_.size() ? seats_[number].thread : pthread_self(); }

private:
    static void await(sem_t &semaphore) {
        while (sem_wait(&semaphore) != 0) {}
    }

    void open_seat() {
        Seat &seat = seats_.emplace_back();
        sem_init(&seat.wake, 0, 0);
        auto serve = [](void *argument) -> void * {
            auto [turns, seat] = *static_cast<std::pair<Turns *, Seat *> *>(argument);
            spare_stack_for_signals();
            for (;;) {
                await(seat->wake);
                seat->work();
                seat->state = State::IDLE;
                turns->progress_ = true;
                sem_post(&turns->returned_);
            }
        };
        if (pthread_create(&seat.thread, nullptr, serve, new std::pair{this, &seat}) != 0) abort();
    }

    std::deque<Seat> seats_;
    Seat *running_ = nullptr;
    sem_t returned_;
    bool progress_ = false;
};

}  // namespace snb
