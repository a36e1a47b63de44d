// Hands out the block's flights, which are its places for runs in flight; see FlightRecord.
#pragma once

#include <cstdint>

#include "recorder/block.h"

namespace opscope {

class Flights;

// One run's flight, or none.
struct Flight {
  explicit operator bool() const { return record; }

  Flights* owner = nullptr;
  FlightRecord* record = nullptr;
  uint64_t* details = nullptr;
  Array<Event> events;
};

// Only one thread at a time may use a Flights.
class Flights {
 public:
  explicit Flights(const Block& block) : block_(block) {
    for (uint64_t number = 0; number < block.flights.size; ++number) {
      (block.flights[number].is_active.get() ? left_behind_ : unused_) |= uint64_t{1} << number;
    }
  }

  // Returns no flight if every one has a run of this session.
  Flight take() {
    if (!free_ && (unused_ | left_behind_)) prepare_one();
    if (!free_) return {};
    const uint64_t number = highest_bit(free_);
    free_ ^= uint64_t{1} << number;
    return {this, &block_.flights[number], &block_.flight_details[number * kFlightDetailWords],
            events_of(number)};
  }

  void give_back(const Flight& flight) {
    // Announced, because a reader may be copying the flight when the next run writes to it.
    flight.record->is_active.announce(kFree);
    free_ |= uint64_t{1} << (flight.record - block_.flights.items);
  }

 private:
  Array<Event> events_of(uint64_t number) const {
    const uint64_t share = block_.sizes.flight_events;
    return {&block_.flight_events[number * share], share};
  }

  // Frees a flight that this session has not used yet. If there is no other, it takes the flight of
  // the oldest abandoned run.
  [[gnu::noinline]] void prepare_one() {
    uint64_t number = highest_bit(unused_ ? unused_ : left_behind_);
    for (uint64_t other = 0; !unused_ && other < block_.flights.size; ++other) {
      if (left_behind_ >> other & 1 && serial(other) < serial(number)) number = other;
    }
    const uint64_t bit = uint64_t{1} << number;
    unused_ &= ~bit;
    left_behind_ &= ~bit;
    free_ |= bit;
    block_.flights[number].is_active.announce(kFree);
    // An earlier session's clock may have been ahead of ours, so its events would look new.
    const Array<Event> events = events_of(number);
    for (uint64_t i = 0; i < events.size && events[i].start; ++i) events[i].start = 0;
  }

  uint64_t serial(uint64_t number) const { return block_.flights[number].id.get(); }

  const Block& block_;
  uint64_t free_ = 0, unused_ = 0, left_behind_ = 0;  // One bit for each flight.
};

}  // namespace opscope
